#include "decode/image/jpeg.h"

#ifdef HAVE_LIBJPEG

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <string>
#include <string_view>

// clang-format off: jerror.h needs jpeglib.h, which needs <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "decode/image/exif.h"
#include "decode/image/huffman.h"

namespace fastread::image {
namespace {

constexpr size_t kPixelBytes = 4;
constexpr int kApp1 = JPEG_APP0 + 1;
constexpr std::string_view kEndMarker = "\xff\xd9";
constexpr const char* kTruncated = "the JPEG is truncated";
// Each scan passes over the whole picture, however few bytes it has. Real files have about ten.
constexpr int kMaxScans = 500;
// Colour is interpolated, wrongly so in the outermost pixels of a crop.
constexpr size_t kMarginPixels = 4;

// How libjpeg's private jpeg_entropy_decoder starts. Few systems install its header.
struct EntropyDecoder {
  void (*start_pass)(j_decompress_ptr);
  boolean (*decode_mcu)(j_decompress_ptr, JBLOCKROW*);
};

// The versions in which that holds, and each MCU is asked for once, in order. Any other reads the
// codes itself.
#if LIBJPEG_TURBO_VERSION_NUMBER >= 2001000 && LIBJPEG_TURBO_VERSION_NUMBER < 3003000
constexpr bool kKnowsEntropyDecoder = true;
#else
constexpr bool kKnowsEntropyDecoder = false;
#endif

// The warnings after which libjpeg makes pixels up. The others are about harmless oddities.
bool loses_pixels(int warning) {
  return warning == JWRN_HIT_MARKER || warning == JWRN_HUFF_BAD_CODE ||
#ifdef D_ARITH_CODING_SUPPORTED
         warning == JWRN_ARITH_BAD_CODE ||
#endif
         warning == JWRN_MUST_RESYNC;
}

// Most files have the same tables as the one before, and making them takes 3% of a crop's time.
std::shared_ptr<const HuffmanTable> table_of(const jpeg_decompress_struct& info,
                                             HuffmanTable::Kind kind, int number) {
  // On the heap, since the library's thread-local variables must fit a small static block.
  using Known = std::pair<JHUFF_TBL, std::shared_ptr<const HuffmanTable>>;
  thread_local std::vector<Known> last(2 * NUM_HUFF_TBLS);
  auto& [known, table] = last[kind * NUM_HUFF_TBLS + number];
  const JHUFF_TBL& stored =
      *(kind == HuffmanTable::kDc ? info.dc_huff_tbl_ptrs : info.ac_huff_tbl_ptrs)[number];
  if (!table || !std::ranges::equal(known.bits, stored.bits) ||
      !std::ranges::equal(known.huffval, stored.huffval)) {
    table =
        std::make_shared<HuffmanTable>(kind, std::span(stored.bits).subspan<1>(), stored.huffval);
    known = stored;
  }
  return table;
}

// The row has one byte a pixel, and room for four.
void spread_grey(uint8_t* row, size_t width) {
  for (size_t x = width; x-- > 0;) std::fill_n(row + x * kPixelBytes, kPixelBytes, uint8_t{row[x]});
}

}  // namespace

struct JpegDecoder::State {
  explicit State(std::span<const uint8_t> bytes) : file(bytes) {
    info.err = jpeg_std_error(&errors);
    info.client_data = this;
    errors.error_exit = leave;
    errors.emit_message = [](j_common_ptr common, int level) {
      if (level < 0 && loses_pixels(common->err->msg_code)) leave(common);
    };
    progress.progress_monitor = [](j_common_ptr common) {
      if (static_cast<State*>(common->client_data)->has_too_many_scans()) leave(common);
    };
  }
  ~State() { jpeg_destroy_decompress(&info); }

  [[noreturn]] static void leave(j_common_ptr common) {
    std::longjmp(static_cast<State*>(common->client_data)->exit, 1);
  }

  // Whether `calls` ran to its end. libjpeg leaves it by longjmp, so it may own no object.
  template <class Calls>
  [[gnu::noinline]] bool attempt(Calls calls) {
    if (setjmp(exit) == 0) {
      calls();
      return true;
    }
    if (errors.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    return false;
  }

  template <class Calls>
  void decode(Calls calls) {
    if (attempt(calls)) return;
    if (!has_end) throw DamagedImage(kTruncated);
    std::array<char, JMSG_LENGTH_MAX> cause;
    errors.format_message(reinterpret_cast<j_common_ptr>(&info), cause.data());
    throw DamagedImage(has_too_many_scans() ? "the JPEG has over 500 scans" : cause.data());
  }

  bool has_too_many_scans() const { return info.input_scan_number > kMaxScans; }

  void start() {
    // Cut between two scans, such a file is valid in every other way.
    if (!has_end && jpeg_has_multiple_scans(&info)) throw DamagedImage(kTruncated);
    decode([&] { jpeg_start_decompress(&info); });
    if (!kKnowsEntropyDecoder) return;
    if (jpeg_has_multiple_scans(&info) || info.arith_code || info.restart_interval) return;
    scan = HuffmanScan::of({info.src->next_input_byte, info.src->bytes_in_buffer});
    if (scan) take_over_codes();
  }

  void take_over_codes() {
    for (const int component : std::span(info.MCU_membership, info.blocks_in_MCU)) {
      const jpeg_component_info& coded = *info.cur_comp_info[component];
      scan->add_block(component, table_of(info, HuffmanTable::kDc, coded.dc_tbl_no),
                      table_of(info, HuffmanTable::kAc, coded.ac_tbl_no));
    }
    reinterpret_cast<EntropyDecoder*>(info.entropy)->decode_mcu = decode_mcu;
  }

  // libjpeg asks for every MCU of a row, also for those beside the crop.
  static boolean decode_mcu(j_decompress_ptr info, JBLOCKROW* blocks) {
    State& state = *static_cast<State*>(info->client_data);
    const size_t column = state.mcus_read++ % info->MCUs_per_row;
    const bool is_wanted = state.wanted_mcus.start <= column && column < state.wanted_mcus.stop;
    const auto outcome = state.scan->next(is_wanted ? blocks : nullptr);
    if (outcome == HuffmanScan::kIntact) return TRUE;
    info->err->msg_code = outcome == HuffmanScan::kBadCode ? JWRN_HUFF_BAD_CODE : JWRN_HIT_MARKER;
    leave(reinterpret_cast<j_common_ptr>(info));
  }

  // libjpeg moves `left` back to the start of an MCU, and widens `width` to match.
  void crop(JDIMENSION& left, JDIMENSION& width) {
    decode([&] { jpeg_crop_scanline(&info, &left, &width); });
    const size_t blocks = info.num_components == 1 ? 1 : info.max_h_samp_factor;
    const size_t mcu_width = blocks * DCTSIZE * info.scale_num / info.scale_denom;
    wanted_mcus = {left / mcu_width, (left + width + mcu_width - 1) / mcu_width};
  }

  void pass_over_rest() {
    if (scan) {
      const size_t all = size_t{info.MCUs_per_row} * info.MCU_rows_in_scan;
      return decode([&] {
        while (mcus_read < all) decode_mcu(&info, nullptr);
      });
    }
    // Skipping the last row too would skip the decoding.
    std::vector<uint8_t> last(info.output_width * kPixelBytes);
    decode([&] {
      if (info.output_scanline == info.output_height) return;
      JSAMPROW row = last.data();
      jpeg_skip_scanlines(&info, info.output_height - 1 - info.output_scanline);
      jpeg_read_scanlines(&info, &row, 1);
    });
    // A file may lack just its end marker. But if bytes are left, it was cut and then padded, and
    // some of the padding has been decoded.
    if (!has_end && info.src->bytes_in_buffer > kEndMarker.size()) throw DamagedImage(kTruncated);
  }

  const std::span<const uint8_t> file;
  bool has_end = false;
  std::unique_ptr<HuffmanScan> scan;  // null where libjpeg reads the codes itself
  size_t mcus_read = 0;
  Pixels wanted_mcus{};  // in each row
  jpeg_decompress_struct info{};
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{};
  std::jmp_buf exit;
};

JpegDecoder::JpegDecoder(std::span<const uint8_t> file) : state_(std::make_unique<State>(file)) {}
JpegDecoder::~JpegDecoder() = default;

bool JpegDecoder::read_header() {
  auto& info = state_->info;
  const bool readable = state_->attempt([&] {
    jpeg_create_decompress(&info);
    info.progress = &state_->progress;
    jpeg_mem_src(&info, state_->file.data(), state_->file.size());
    jpeg_save_markers(&info, kApp1, 0xffff);
    jpeg_read_header(&info, TRUE);
    jpeg_calc_output_dimensions(&info);
  });
  // From version 3 on it opens lossless files, which have no blocks. Ss is then their predictor.
  const bool is_lossless = !info.progressive_mode && info.Ss != 0;
  if (!readable || info.data_precision != 8 || is_lossless) return false;
  // A thumbnail's end marker lies in the header, so only what follows that counts.
  const std::string_view rest(reinterpret_cast<const char*>(info.src->next_input_byte),
                              info.src->bytes_in_buffer);
  state_->has_end = rest.ends_with(kEndMarker) || rest.find(kEndMarker) != rest.npos;
  return true;
}

Size JpegDecoder::size() const { return {state_->info.output_height, state_->info.output_width}; }

bool JpegDecoder::has_rgb() const {
  const J_COLOR_SPACE space = state_->info.jpeg_color_space;
  return space == JCS_YCbCr || space == JCS_GRAYSCALE || space == JCS_RGB;
}

int JpegDecoder::orientation() const {
  int found = 1;
  for (auto* marker = state_->info.marker_list; marker; marker = marker->next) {
    const int orientation = orientation_in({marker->data, marker->data_length});
    if (orientation > 0) return orientation;
    if (orientation == kUnclearOrientation) found = orientation;
  }
  return found;
}

void JpegDecoder::reduce(unsigned factor) {
  auto& info = state_->info;
  info.scale_num = 1;
  info.scale_denom = factor;
  state_->decode([&] { jpeg_calc_output_dimensions(&info); });
}

Source JpegDecoder::read(Pixels rows, Pixels columns, bool grey, std::vector<uint8_t>& buffer) {
  auto& info = state_->info;
  info.out_color_space = grey ? JCS_GRAYSCALE : JCS_EXT_RGBX;
  state_->start();

  JDIMENSION left = columns.start - std::min(columns.start, kMarginPixels);
  JDIMENSION width = std::min<size_t>(columns.stop + kMarginPixels, info.output_width) - left;
  state_->crop(left, width);

  const size_t stride = width * kPixelBytes, height = rows.stop - rows.start;
  if (buffer.size() < height * stride) buffer.resize(height * stride);
  std::vector<JSAMPROW> scanlines(height);
  for (size_t y = 0; y < height; ++y) scanlines[y] = &buffer[y * stride];
  state_->decode([&] {
    jpeg_skip_scanlines(&info, rows.start);
    while (info.output_scanline < rows.stop) {
      const size_t done = info.output_scanline - rows.start;
      jpeg_read_scanlines(&info, &scanlines[done], height - done);
    }
  });
  state_->pass_over_rest();

  if (grey) std::ranges::for_each(scanlines, [&](JSAMPROW row) { spread_grey(row, width); });
  return {&buffer[(columns.start - left) * kPixelBytes], height, columns.stop - columns.start,
          stride};
}

void JpegDecoder::check() {
  reduce(8);
  state_->start();
  state_->pass_over_rest();
}

}  // namespace fastread::image

#endif  // HAVE_LIBJPEG
