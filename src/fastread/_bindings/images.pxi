from libcpp.utility cimport pair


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
    cdef cppclass ImageRequest(Request):
        ImageRequest(
            CEngine&, shared_ptr[CCounters], ImageRecipe, span[byte], span[int64_t], span[int64_t], span[byte]
        ) except +raise_current
        vector[pair[size_t, string]] undecoded() except +raise_current


DECODES_JPEG = kDecodesJpeg


cdef ImageRecipe image_recipe(recipe) except *:
    cdef ImageRecipe made
    made.size.height, made.size.width = recipe.size
    made.crop = {"center": CENTRE_CROP, "random": RANDOM_CROP, None: NO_CROP}[recipe.crop]
    made.area.start, made.area.stop = recipe.scale
    made.ratio.start, made.ratio.stop = recipe.ratio
    made.mode = {"RGB": RGB_MODE, "L": GREY_MODE}.get(recipe.mode, OTHER_MODE)
    made.flip, made.upright, made.channels_first = recipe.flip, recipe.upright, recipe.channels_first
    if recipe.levels is not None:
        made.levels = recipe.levels.ravel().tolist()
    return made


cdef class Jpegs:
    """Adds a request to decode images to `submission`. The method is for after it has finished."""

    cdef shared_ptr[ImageRequest] request

    def __cinit__(
        self,
        Submission submission not None,
        Engine engine not None,
        Counters counters not None,
        recipe,
        uint64_t max_pixels,
        encoded,
        offsets,
        seeds,
        out,
    ):
        cdef ImageRecipe made = image_recipe(recipe)
        made.max_pixels = max_pixels
        self.request.reset(
            new ImageRequest(
                dereference(engine.engine),
                counters.counters,
                made,
                bytes_of(encoded, PyBUF_SIMPLE),
                integers_of(offsets),
                integers_of(seeds),
                bytes_of(out),
            )
        )
        borrowed = encoded, offsets, seeds, out
        submission.add(static_pointer_cast[Request, ImageRequest](self.request), borrowed)

    def undecoded(self):
        return [(position, cause.decode()) for position, cause in self.request.get().undecoded()]
