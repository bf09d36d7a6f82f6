#include "screen.hpp"

#include <ascii.h>  // GRUB's copy of GNU Unifont.

#include <algorithm>

#include "platform/baremetal/processor.hpp"

namespace ternmq::nucleus::screen {
namespace {

constexpr std::uint32_t glyph_width = 8;
constexpr std::uint32_t glyph_height = 16;
constexpr std::uint32_t columns_max = 128;
constexpr std::uint32_t rows_max = 48;
constexpr std::uint16_t grey_on_black = 0x0700;

struct Row {
  std::array<char, columns_max> text;
  std::uint32_t length;
};

// Video memory is slow to read, so the text is kept here, in a ring.
std::array<Row, rows_max> ring;
std::uint32_t rows_begun = 0;
// How much of each row on the display may not be blank.
std::array<std::uint32_t, rows_max> painted_lengths;

Display device;
std::uint32_t columns = 0;
std::uint32_t rows = 0;

Row& begin_row() {
  Row& row = ring[rows_begun++ % rows_max];
  row.length = 0;
  return row;
}

void paint(std::uint32_t row, std::uint32_t column, char letter) {
  using processor::at_address;
  if (device.kind == Display::Kind::text) {
    at_address<volatile std::uint16_t>(device.address + row * device.line_bytes)[column] =
        grey_on_black | static_cast<std::uint8_t>(letter);
    return;
  }
  for (std::uint32_t y = 0; y < glyph_height; ++y) {
    const unsigned dots = ascii_bitmaps[static_cast<std::uint8_t>(letter) * glyph_height + y];
    auto* out = at_address<volatile std::uint8_t>(device.address + (row * glyph_height + y) * device.line_bytes +
                                                  column * glyph_width * device.pixel_bytes);
    // White and black are the same in every order of colours.
    for (std::uint32_t byte = 0; byte < glyph_width * device.pixel_bytes; ++byte) {
      out[byte] = (dots << (byte / device.pixel_bytes) & 0x80) != 0 ? 0xFF : 0;
    }
  }
}

void paint_from(std::uint32_t first_changed) {
  const std::uint32_t top = rows_begun - std::min(rows_begun, rows);
  for (std::uint32_t number = top == 0 ? first_changed : top; number < rows_begun; ++number) {
    const Row& row = ring[number % rows_max];
    std::uint32_t& painted = painted_lengths[number - top];
    for (std::uint32_t column = 0; column < std::max(painted, row.length); ++column) {
      paint(number - top, column, column < row.length ? row.text[column] : ' ');
    }
    painted = row.length;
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
      row->text[row->length++] = letter >= ' ' && letter <= '~' ? letter : '?';
    }
  }
  paint_from(first_changed);
}

}  // namespace ternmq::nucleus::screen
