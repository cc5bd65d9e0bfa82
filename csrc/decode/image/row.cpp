#include "decode/image/row.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "decode/image/exif.h"

namespace fastread::image {

#ifdef HAVE_LIBJPEG
namespace {

constexpr size_t kRgbBytes = 3;
constexpr size_t kLevels = 256;
constexpr unsigned kMaxReduction = 8;
constexpr size_t kKeptBufferBytes = 8 << 20;  // a fresh buffer costs a page fault for each 4 KiB

// What makes a stored image upright: its axes are reversed, and then swapped.
struct Turn {
  explicit Turn(int orientation)
      : reverses_rows(orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7),
        reverses_columns(orientation == 2 || orientation == 3 || orientation >= 7),
        swaps(orientation >= 5) {}

  // In either direction.
  Size of(Size size) const { return swaps ? Size{size.width, size.height} : size; }

  // Where a box of the upright image lies in the stored one.
  Box undo(Box box, Size stored) const {
    if (swaps) std::swap(box.rows, box.columns);
    if (reverses_rows) box.rows = reversed(box.rows, stored.height);
    if (reverses_columns) box.columns = reversed(box.columns, stored.width);
    return box;
  }

  void add_flip() { (swaps ? reverses_rows : reverses_columns) ^= true; }

  static Interval reversed(Interval part, size_t length) {
    return {length - part.stop, length - part.start};
  }

  bool reverses_rows, reverses_columns, swaps;
};

Box stored_box(const Options& options, Size stored, Turn turn, uint64_t seed) {
  if (options.crop == Options::kCentre) return centre_box(stored, turn.of(options.size));
  if (options.crop == Options::kWhole) return {{0, 1.0 * stored.height}, {0, 1.0 * stored.width}};
  return turn.undo(random_box(turn.of(stored), options.area, options.ratio, seed), stored);
}

// The most that leaves a pixel for each of the target's. libjpeg vectorises only powers of two.
unsigned reduction(Box box, Size target) {
  const double most =
      std::min(box.rows.length() / target.height, box.columns.length() / target.width);
  unsigned factor = 1;
  while (factor < kMaxReduction && 2 * factor <= most) factor *= 2;
  return factor;
}

Interval divided(Interval part, double by) { return {part.start / by, part.stop / by}; }
Interval within(Interval part, Pixels of) { return {part.start - of.start, part.stop - of.start}; }

// The pixels that scaling `part` draws on. As in torchvision, a random crop is cut out first, so
// none beyond it are blended in; as in Pillow's ImageOps.fit, they are for the centre.
Pixels needed(Interval part, size_t length, size_t target_length, Options::Crop crop) {
  const double reach = crop == Options::kRandom ? 0 : std::max(part.length() / target_length, 1.0);
  return {static_cast<size_t>(std::max(part.start - reach, 0.0)),
          std::min(static_cast<size_t>(std::ceil(part.stop + reach)), length)};
}

// Copies scaled RGB pixels into a row of T, swapping the axes if need be.
template <class T>
void arrange(const uint8_t* scaled, bool swaps, const Options& options, std::byte* row) {
  const auto [height, width] = options.size;
  const size_t channels = options.channels();
  const size_t from_y = kRgbBytes * (swaps ? 1 : width), from_x = kRgbBytes * (swaps ? height : 1);
  const size_t to_x = options.channels_first ? 1 : channels;
  const size_t to_channel = options.channels_first ? height * width : 1;
  for (size_t y = 0; y < height; ++y) {
    for (size_t channel = 0; channel < channels; ++channel) {
      const uint8_t* from = scaled + y * from_y + channel;
      std::byte* to = row + (y * width * to_x + channel * to_channel) * sizeof(T);
      const float* levels = sizeof(T) == 1 ? nullptr : &options.levels[channel * kLevels];
      for (size_t x = 0; x < width; ++x, from += from_x, to += to_x * sizeof(T)) {
        if constexpr (sizeof(T) == 1) {
          *to = std::byte{*from};
        } else {
          std::memcpy(to, &levels[*from], sizeof(T));
        }
      }
    }
  }
}

void fill_row(Source source, Box box, Turn turn, const Options& options, std::byte* row) {
  const auto [height, width] = turn.of(options.size);
  Target target{reinterpret_cast<uint8_t*>(row), height, width, turn.reverses_rows,
                turn.reverses_columns};
  const bool bytes = options.levels.empty();
  if (bytes && options.mode == Options::kRgb && !options.channels_first && !turn.swaps) {
    return scale(source, box, target);
  }
  const auto scaled = std::make_unique_for_overwrite<uint8_t[]>(height * width * kRgbBytes);
  target.pixels = scaled.get();
  scale(source, box, target);
  (bytes ? arrange<uint8_t> : arrange<float>)(scaled.get(), turn.swaps, options, row);
}

void check_row(const Options& options, size_t bytes) {
  const size_t values = options.size.height * options.size.width * options.channels();
  const bool has_floats = options.levels.size() == options.channels() * kLevels;
  if (!(has_floats || options.levels.empty()) ||
      bytes != values * (has_floats ? sizeof(float) : 1)) {
    throw std::invalid_argument("the output does not fit the options");
  }
}

}  // namespace

bool decode_jpeg(std::span<const uint8_t> file, const Options& options, uint64_t seed,
                 std::span<std::byte> row) {
  JpegDecoder decoder(file);
  if (!decoder.read_header()) return false;
  if (decoder.size().height * decoder.size().width > options.max_pixels) return false;
  const int orientation = options.upright ? decoder.orientation() : 1;
  if (options.mode == Options::kOtherMode || !decoder.has_rgb() ||
      orientation == kUnclearOrientation) {
    decoder.check();  // Pillow would take grey padding for pixels
    return false;
  }
  check_row(options, row.size());

  Turn turn(orientation);
  const Size target = turn.of(options.size);
  Box box = stored_box(options, decoder.size(), turn, seed);
  const unsigned factor = reduction(box, target);
  decoder.reduce(factor);
  const Size reduced = decoder.size();
  box = {divided(box.rows, factor), divided(box.columns, factor)};

  thread_local std::vector<uint8_t> buffer;
  const Pixels rows = needed(box.rows, reduced.height, target.height, options.crop);
  const Pixels columns = needed(box.columns, reduced.width, target.width, options.crop);
  const Source source = decoder.read(rows, columns, options.mode == Options::kGrey, buffer);
  if (options.flip && seed % 2) turn.add_flip();
  fill_row(source, {within(box.rows, rows), within(box.columns, columns)}, turn, options,
           row.data());
  if (buffer.size() > kKeptBufferBytes) std::vector<uint8_t>().swap(buffer);
  return true;
}

#else

bool decode_jpeg(std::span<const uint8_t>, const Options&, uint64_t, std::span<std::byte>) {
  return false;
}

#endif  // HAVE_LIBJPEG

}  // namespace fastread::image
