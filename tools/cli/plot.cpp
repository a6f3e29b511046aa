#include "plot.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <ostream>

namespace cli {
namespace {

constexpr double panel_width = 340;
constexpr double panel_height = 250;
constexpr double left = 78;
constexpr double top = 84;
constexpr double gap = 40;
constexpr const char* our_colour = "#0b62c4";
constexpr const char* plain_colour = "#c2570c";

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char letter : text) {
    safe += letter == '&'   ? "&amp;"
            : letter == '<' ? "&lt;"
                            : std::string(1, letter >= ' ' && letter <= '~' ? letter : '?');
  }
  return safe;
}

/// Maps exponents to pixels.
struct Scale {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  double start = 0;
  double length = 0;

  void include(double exponent) {
    low = std::min(low, std::floor(exponent));
    high = std::max({high, std::ceil(exponent), low + 1});
  }
  double operator()(double exponent) const { return start + (exponent - low) / (high - low) * length; }
};

double size_exponent(const Row& row) { return std::log2(static_cast<double>(row.bytes)); }
double rate_exponent(const Row& row, double seconds) { return std::log10(static_cast<double>(row.bytes) / seconds); }

class Plot {
 public:
  Plot(std::ostream& out, const BenchResult& result) : out_(out), result_(result) {
    for (const Row& row : result.rows) {
      if (row.work != Work::pageable || !row.times) continue;
      points_.push_back({row, *row.times});
      x_.include(size_exponent(row));
      for (const auto& side : {row.times->memferry, row.times->baseline}) y_.include(rate_exponent(row, side.median));
    }
  }

  void draw() {
    out_ << std::fixed << std::setprecision(1) << R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 830 380")"
         << R"( width="830" height="380" font-family="sans-serif" font-size="12" fill="#222">)" << '\n'
         << R"(<rect width="830" height="380" fill="white"/>)" << '\n';
    text(left, 24, "start", "Copy rate against size, between ordinary host memory and a buffer",
         R"( font-size="15" font-weight="bold")");
    text(left, 43, "start", result_.device.model + "; " + result_.device.driver, R"( fill="#555")");
    for (const Direction direction : {Direction::upload, Direction::download}) {
      x_.start = left + (direction == Direction::upload ? 0 : panel_width + gap);
      text(x_.start, top - 12, "start", name_of(direction), R"( font-size="13" font-weight="bold")");
      grid(direction == Direction::upload);
      curve(direction, &RowTimes::baseline, plain_colour, "plain driver calls", 12);
      curve(direction, &RowTimes::memferry, our_colour, "memferry", 30);
    }
    out_ << "</svg>\n";
  }

 private:
  struct Point {
    Row row;
    RowTimes times;
  };

  void text(double x, double y, const char* anchor, std::string_view words, std::string_view style = {}) {
    out_ << "<text x=\"" << x << "\" y=\"" << y << "\" text-anchor=\"" << anchor << '"' << style << '>'
         << escaped(words) << "</text>\n";
  }
  void line(double x1, double y1, double x2, double y2, const char* colour, int width = 1) {
    out_ << "<path d=\"M" << x1 << ' ' << y1 << 'L' << x2 << ' ' << y2 << "\" stroke=\"" << colour
         << "\" stroke-width=\"" << width << "\"/>\n";
  }

  void grid(bool with_rates) {
    constexpr std::array units{" B/s", " kB/s", " MB/s", " GB/s", " TB/s"};
    constexpr std::array digits{"1", "10", "100"};
    for (auto power = static_cast<int>(y_.low); power <= y_.high; ++power) {
      line(x_.start, y_(power), x_.start + panel_width, y_(power), "#ddd");
      const auto at = static_cast<std::size_t>(power);
      if (with_rates && at < 3 * units.size())
        text(left - 8, y_(power) + 4, "end", std::string(digits[at % 3]) + units[at / 3]);
    }
    const int step = x_.high - x_.low > 12 ? 5 : x_.high - x_.low > 5 ? 2 : 1;
    for (int power = (static_cast<int>(x_.low) + step - 1) / step * step; power <= x_.high; power += step) {
      line(x_(power), top, x_(power), top + panel_height, "#ddd");
      text(x_(power), top + panel_height + 18, "middle", size_text(std::size_t{1} << power));
    }
  }

  /// With a mark at each median, a bar between its quartiles, and its name `rise` above the panel's corner.
  void curve(Direction direction, sampling::Summary RowTimes::* side, const char* colour, const char* name,
             double rise) {
    std::optional<std::pair<double, double>> last;
    for (const auto& [row, times] : points_) {
      if (row.direction != direction) continue;
      const sampling::Summary& time = times.*side;
      const double x = x_(size_exponent(row));
      const double y = y_(rate_exponent(row, time.median));
      if (last) line(last->first, last->second, x, y, colour, 2);
      line(x, y_(rate_exponent(row, time.lower_quartile)), x, y_(rate_exponent(row, time.upper_quartile)), colour);
      out_ << "<circle cx=\"" << x << "\" cy=\"" << y << R"(" r="3" fill=")" << colour << "\"/>\n";
      last = {x, y};
    }
    const double right = x_.start + panel_width;
    line(right - 150, top + panel_height - rise - 4, right - 128, top + panel_height - rise - 4, colour, 2);
    text(right - 120, top + panel_height - rise, "start", name);
  }

  std::ostream& out_;
  const BenchResult& result_;
  std::vector<Point> points_;
  Scale x_{.length = panel_width};
  Scale y_{.start = top + panel_height, .length = -panel_height};
};

}  // namespace

void write_plot(std::ostream& out, const BenchResult& result) { Plot(out, result).draw(); }

}  // namespace cli
