cdef extern from "decode/image/row.h" namespace "fastread::image" nogil:
    const bint kDecodesJpeg

    cdef enum ImageCrop "fastread::image::Options::Crop":
        CENTRE_CROP "fastread::image::Options::kCentre"
        RANDOM_CROP "fastread::image::Options::kRandom"
        NO_CROP "fastread::image::Options::kWhole"

    cdef enum ImageMode "fastread::image::Options::Mode":
        RGB_MODE "fastread::image::Options::kRgb"
        GREY_MODE "fastread::image::Options::kGrey"
        OTHER_MODE "fastread::image::Options::kOtherMode"

    cdef struct ImageSize "fastread::image::Size":
        size_t height, width

    cdef struct ImageInterval "fastread::image::Interval":
        double start, stop

    cdef cppclass ImageOptions "fastread::image::Options":
        ImageSize size
        ImageCrop crop
        ImageInterval area, ratio
        ImageMode mode
        bint flip, upright, channels_first
        vector[float] levels
        uint64_t max_pixels


cdef extern from "engine/image_request.h" namespace "fastread" nogil:
    cdef cppclass ImageRequest(CRequest):
        ImageRequest(ImageOptions, span[byte], span[int64_t], span[int64_t], span[byte]) except +raise_current
        vector[pair[size_t, string]] undecoded() except +raise_current


DECODES_JPEG = kDecodesJpeg


cdef class Jpegs(Request):
    def __cinit__(self, options, uint64_t max_pixels, encoded, offsets, seeds, out):
        cdef ImageOptions made
        made.size.height, made.size.width = options.size
        made.crop = {"center": CENTRE_CROP, "random": RANDOM_CROP, None: NO_CROP}[options.crop]
        made.area.start, made.area.stop = options.scale
        made.ratio.start, made.ratio.stop = options.ratio
        made.mode = {"RGB": RGB_MODE, "L": GREY_MODE}.get(options.mode, OTHER_MODE)
        made.flip, made.upright = options.flip, options.upright
        made.channels_first, made.max_pixels = options.channels_first, max_pixels
        if options.levels is not None:
            made.levels = options.levels.ravel().tolist()
        cdef span[byte] files = bytes_of(encoded, PyBUF_SIMPLE)
        self.request.reset(
            new ImageRequest(made, files, integers_of(offsets), integers_of(seeds), bytes_of(out))
        )
        self.borrowed = encoded, offsets, seeds, out

    def undecoded(self):
        causes = (<ImageRequest*>self.request.get()).undecoded()
        return [(position, cause.decode()) for position, cause in causes]
