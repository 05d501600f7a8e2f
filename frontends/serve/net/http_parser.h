// Reads one HTTP request into a call.
#pragma once

#include <boost/beast/http/basic_parser.hpp>

#include "serve/net/http_server.h"

namespace opdock::serve {

// Beast's parser, keeping only the headers that matter here. Feeding it throws if the body finds no
// room among the server's other requests.
class HttpParser final : public boost::beast::http::basic_parser<true> {
 public:
  static constexpr uint32_t kLargestHeader = 64 << 10;

  HttpParser(HttpCall& call, const Limits& limits) : call_(call) {
    header_limit(kLargestHeader);
    body_limit(static_cast<uint64_t>(limits.request_bytes));
    eager(true);
  }

  bool is_version_1_0() const { return is_version_1_0_; }
  // True once, if the client waits for a word before it sends the body.
  bool TakeExpectation() { return is_header_done() && std::exchange(expects_continue_, false); }

 private:
  using ErrorCode = boost::beast::error_code;
  using Field = boost::beast::http::field;
  using Text = boost::beast::string_view;

  void on_request_impl(boost::beast::http::verb /*verb*/, Text method, Text target, int version,
                       ErrorCode& /*error*/) override {
    call_.method.assign(method.data(), method.size());
    call_.target.assign(target.data(), target.size());
    is_version_1_0_ = version == 10;
  }

  void on_field_impl(Field field, Text /*name*/, Text value, ErrorCode& /*error*/) override {
    if (field == Field::content_encoding) call_.content_encoding.assign(value.data(), value.size());
    if (field == Field::origin) call_.origin.assign(value.data(), value.size());
    if (field == Field::expect) expects_continue_ = boost::beast::iequals(value, "100-continue");
  }

  // Only so much is believed before it arrives. The JSON parser wants some room after the body.
  void on_body_init_impl(const boost::optional<uint64_t>& size, ErrorCode& /*error*/) override {
    constexpr uint64_t kMostReserved = 8 << 20;
    constexpr uint64_t kPadding = 64;
    if (size) call_.body.reserve(std::min(*size, kMostReserved) + kPadding);
  }

  size_t on_body_impl(Text part, ErrorCode& /*error*/) override {
    call_.Hold(part.size());
    call_.body.append(part.data(), part.size());
    return part.size();
  }

  size_t on_chunk_body_impl(uint64_t /*remaining*/, Text part, ErrorCode& error) override {
    return on_body_impl(part, error);
  }

  void on_response_impl(int /*code*/, Text /*reason*/, int /*version*/,
                        ErrorCode& /*error*/) override {}
  void on_header_impl(ErrorCode& /*error*/) override {}
  void on_chunk_header_impl(uint64_t /*size*/, Text /*extensions*/, ErrorCode& /*error*/) override {
  }
  void on_finish_impl(ErrorCode& /*error*/) override {}

  HttpCall& call_;
  bool is_version_1_0_ = false;
  bool expects_continue_ = false;
};

}  // namespace opdock::serve
