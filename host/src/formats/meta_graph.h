// The parts of a MetaGraphDef that say how to use its graph.
#pragma once

#include "formats/model_file.h"
#include "formats/proto.h"
#include "opdock_model.pb.h"

namespace opdock::internal {

ModelDefinition FromProto(const proto::MetaGraph& meta, ModelFormat format, const Budget& budget);

}  // namespace opdock::internal
