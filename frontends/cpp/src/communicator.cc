#include "communicator.h"

#include <fmt/core.h>
#include <opdock/ops.h>

namespace opdock::train {

Communicator::Communicator(const Scope& scope, const Ranks& ranks) : ranks_(ranks) {
  if (ranks.size() == 1) return;
  own_report_ = ops::Placeholder(scope, DType::kUInt8, {.shape = {-1}});
  all_reports_ = ranks.Gather(scope, own_report_);
  own_text_ = ops::Placeholder(scope, DType::kString, {.shape = {}});
  first_text_ = ranks.FromFirst(scope, {own_text_})[0];
  own_numbers_ = ops::Placeholder(scope, DType::kInt64, {.shape = {1, -1}});
  all_numbers_ = ranks.Gather(scope, own_numbers_);
}

void Communicator::OnAll(Session& session, const std::function<void()>& step) const {
  if (ranks_.size() == 1) {
    step();
    return;
  }
  std::vector<uint8_t> report;
  try {
    step();
  } catch (const std::exception& failure) {
    const auto* error = dynamic_cast<const Error*>(&failure);
    const std::string message = fmt::format("rank {}: {}", ranks_.rank(), failure.what());
    report.push_back(static_cast<uint8_t>(error != nullptr ? error->code() : Code::kUnknown));
    report.insert(report.end(), message.c_str(), message.c_str() + message.size() + 1);
  }
  const Tensor all =
      session.Run({{own_report_, Tensor::Of({std::ssize(report)}, report)}}, {all_reports_})[0];
  const std::span<const uint8_t> bytes = all.values<uint8_t>();
  if (bytes.empty()) return;
  throw Error(static_cast<Code>(bytes[0]), reinterpret_cast<const char*>(&bytes[1]));
}

std::string Communicator::OnFirst(Session& session,
                                  const std::function<std::string()>& step) const {
  std::string text;
  OnAll(session, [&] {
    if (ranks_.rank() == 0) text = step();
  });
  if (ranks_.size() == 1) return text;
  const Tensor first = session.Run({{own_text_, Tensor::Scalar(text)}}, {first_text_})[0];
  return std::string(first.scalar<String>().view());
}

std::vector<std::vector<int64_t>> Communicator::Exchange(
    Session& session, const std::vector<int64_t>& numbers) const {
  if (ranks_.size() == 1) return {numbers};
  const Tensor own = Tensor::Of({1, std::ssize(numbers)}, numbers);
  const Tensor all = session.Run({{own_numbers_, own}}, {all_numbers_})[0];
  std::vector<std::vector<int64_t>> rows;
  for (int rank = 0; rank < ranks_.size(); ++rank) {
    const auto row = all.values<int64_t>().subspan(rank * numbers.size(), numbers.size());
    rows.emplace_back(row.begin(), row.end());
  }
  return rows;
}

}  // namespace opdock::train
