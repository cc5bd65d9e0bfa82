cdef extern from "decode/image/recipe.h" namespace "fastread::image" nogil:
    const bint kDecodesJpeg

    cdef enum ImageCrop "fastread::image::Recipe::Crop":
        CENTRE_CROP "fastread::image::Recipe::kCentre"
        RANDOM_CROP "fastread::image::Recipe::kRandom"
        NO_CROP "fastread::image::Recipe::kWhole"

    cdef enum ImageMode "fastread::image::Recipe::Mode":
        RGB_MODE "fastread::image::Recipe::kRgb"
        GREY_MODE "fastread::image::Recipe::kGrey"
        OTHER_MODE "fastread::image::Recipe::kOtherMode"

    cdef struct ImageSize "fastread::image::Size":
        size_t height, width

    cdef struct ImageInterval "fastread::image::Interval":
        double start, stop

    cdef cppclass ImageRecipe "fastread::image::Recipe":
        ImageSize size
        ImageCrop crop
        ImageInterval area, ratio
        ImageMode mode
        bint flip, upright, channels_first
        vector[float] levels
        uint64_t max_pixels


cdef extern from "engine/image_request.h" namespace "fastread" nogil:
    cdef cppclass ImageRequest(CRequest):
        ImageRequest(ImageRecipe, span[byte], span[int64_t], span[int64_t], span[byte]) except +raise_current
        vector[pair[size_t, string]] undecoded() except +raise_current


DECODES_JPEG = kDecodesJpeg


cdef class Jpegs(Request):
    def __cinit__(self, recipe, uint64_t max_pixels, encoded, offsets, seeds, out):
        cdef ImageRecipe made
        made.size.height, made.size.width = recipe.size
        made.crop = {"center": CENTRE_CROP, "random": RANDOM_CROP, None: NO_CROP}[recipe.crop]
        made.area.start, made.area.stop = recipe.scale
        made.ratio.start, made.ratio.stop = recipe.ratio
        made.mode = {"RGB": RGB_MODE, "L": GREY_MODE}.get(recipe.mode, OTHER_MODE)
        made.flip, made.upright = recipe.flip, recipe.upright
        made.channels_first, made.max_pixels = recipe.channels_first, max_pixels
        if recipe.levels is not None:
            made.levels = recipe.levels.ravel().tolist()
        cdef span[byte] files = bytes_of(encoded, PyBUF_SIMPLE)
        self.request.reset(
            new ImageRequest(made, files, integers_of(offsets), integers_of(seeds), bytes_of(out))
        )
        self.borrowed = encoded, offsets, seeds, out

    def undecoded(self):
        causes = (<ImageRequest*>self.request.get()).undecoded()
        return [(position, cause.decode()) for position, cause in causes]
