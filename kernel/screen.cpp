#include "screen.hpp"

#include <ascii.h>  // GRUB's copy of GNU Unifont.

#include <algorithm>

#include "unikernel/sys/processor.hpp"

namespace ternmq::kernel::screen {
namespace {

constexpr std::uint32_t glyph_width = 8;
constexpr std::uint32_t glyph_height = 16;
constexpr std::uint32_t columns_max = 128;
constexpr std::uint32_t rows_max = 48;
constexpr std::uint16_t grey_on_black = 0x0700;

// A row in the VGA text format, padded with blanks.
struct Row {
  std::array<std::uint16_t, columns_max> cells;
  std::uint32_t length;
};

constexpr Row blank_row = [] {
  Row row{};
  row.cells.fill(grey_on_black | ' ');
  return row;
}();

// Video memory is slow to read, so the text is kept here, in a ring.
std::array<Row, rows_max> ring;
std::uint32_t rows_begun = 0;
// What the framebuffer shows, so that only changed cells are redrawn.
std::array<Row, rows_max> painted;

Display device;
std::uint32_t columns = 0;
std::uint32_t rows = 0;

Row& begin_row() { return ring[rows_begun++ % rows_max] = blank_row; }

// White and black are the same in RGB and BGR, so the pixel format does not matter.
template <typename Word>
void paint_glyph(std::uint32_t row, std::uint32_t column, std::uint8_t letter) {
  const std::uint32_t words_in_pixel = device.pixel_bytes / sizeof(Word);
  for (std::uint32_t y = 0; y < glyph_height; ++y) {
    const unsigned dots = ascii_bitmaps[letter * glyph_height + y];
    const std::uintptr_t start =
        device.address + (row * glyph_height + y) * device.line_bytes + column * glyph_width * device.pixel_bytes;
    for (std::uint32_t word = 0; word < glyph_width * words_in_pixel; ++word) {
      processor::device_word<Word>(start + word * sizeof(Word)) =
          (dots << (word / words_in_pixel) & 0x80) != 0 ? static_cast<Word>(UINT32_MAX) : 0;
    }
  }
}

// Each new line redraws all rows while a shard waits, so this does as little as it can.
void paint(std::uint32_t place, const Row& row) {
  if (device.kind == Display::Kind::text) {
    __builtin_memcpy(processor::at_address<void>(device.address + place * device.line_bytes), row.cells.data(),
                     2 * columns);
    return;
  }
  for (std::uint32_t column = 0; column < std::max(painted[place].length, row.length); ++column) {
    if (painted[place].cells[column] != row.cells[column]) {
      (device.pixel_bytes == 4
           ? paint_glyph<std::uint32_t>
           : paint_glyph<std::uint8_t>)(place, column, static_cast<std::uint8_t>(row.cells[column]));
    }
  }
  painted[place] = row;
}

void paint_from(std::uint32_t first_changed) {
  const std::uint32_t top = rows_begun - std::min(rows_begun, rows);
  for (std::uint32_t number = top == 0 ? first_changed : top; number < rows_begun; ++number) {
    paint(number - top, ring[number % rows_max]);
  }
}

void clear() {
  constexpr std::uint64_t four_blanks = 0x0001'0001'0001'0001 * (grey_on_black | ' ');
  const bool is_text = device.kind == Display::Kind::text;
  std::fill_n(processor::at_address<volatile std::uint64_t>(device.address),
              device.line_bytes * device.height / sizeof(std::uint64_t), is_text ? four_blanks : 0);
}

}  // namespace

void attach(const Display& display) {
  const bool is_new = device.kind == Display::Kind::none;
  const bool is_text = display.kind == Display::Kind::text;
  device = display;
  columns = std::min(is_text ? display.width : display.width / glyph_width, columns_max);
  rows = std::min(is_text ? display.height : display.height / glyph_height, rows_max);
  if (columns == 0 || rows == 0) {
    device.kind = Display::Kind::none;
  } else if (is_new) {
    clear();
  }
}

void write_line(std::string_view heading, std::string_view rest) {
  if (device.kind == Display::Kind::none) {
    return;
  }
  const std::uint32_t first_changed = rows_begun;
  Row* row = &begin_row();
  for (const std::string_view text : {heading, rest}) {
    for (const char letter : text) {
      row = row->length < columns ? row : &begin_row();
      row->cells[row->length++] =
          grey_on_black | static_cast<std::uint8_t>(letter >= ' ' && letter <= '~' ? letter : '?');
    }
  }
  paint_from(first_changed);
}

}  // namespace ternmq::kernel::screen
