#include "broker/model/login_basis.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace ternmq::broker {

std::optional<LoginBasis> LoginBasis::parse(std::string_view text) {
  const std::vector<std::string_view> words = split(text, ' ');
  if (words.size() < 3) {
    return std::nullopt;
  }
  const auto role = std::ranges::find(config::role_names, words.front());
  std::vector<Digest> digests;
  for (const std::string_view word : std::span(words).subspan(1)) {
    const auto digest = parse_number<Digest>(word, 16);
    if (!digest || role == config::role_names.end()) {
      return std::nullopt;
    }
    digests.push_back(*digest);
  }
  return LoginBasis{{digests[0], digests[1], {digests.begin() + 2, digests.end()}},
                    static_cast<config::Role>(role - config::role_names.begin())};
}

std::string LoginBasis::to_text() const {
  std::string text = fmt::format("{} {:x} {:x}", config::role_names[std::to_underlying(role_in_certificate)],
                                 chain.anchor, chain.issuer);
  for (const Digest intermediate : chain.intermediates) {
    text += fmt::format(" {:x}", intermediate);
  }
  return text;
}

}  // namespace ternmq::broker
