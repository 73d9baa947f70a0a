// UCF101 and Charades, straight from the files as they are distributed.
#include "clips.hpp"

namespace {

template <video::Listing (*List)(const pb::Options&, int32_t), video::Resize Size>
class Videos {
 public:
  explicit Videos(const pb::DatasetRequest& request)
      : clips_(request, List(request.options, request.split), Size, task_of(request.options)) {}

  static bool has_test_split(const pb::Options& /*options*/) { return true; }
  [[nodiscard]] pb::DatasetInfo info() const { return clips_.info(); }
  void fill(const pb::Context& /*context*/, const pb::Fill& fill) const { clips_.fill(fill); }
  void report(const pb::Report& report) const { clips_.report(report); }

 private:
  static video::Task task_of(const pb::Options& options) {
    return options.text("task") == "order" ? video::Task::order : video::Task::classify;
  }

  video::Clips clips_;
};

using Ucf101 = Videos<video::list_ucf101, video::Resize::to_160x120>;
using Charades = Videos<video::list_charades, video::Resize::short_side_to_crop>;

pb::Component with_clip_options(pb::Component component) {
  return component
      .option(pb::choice("task", "name the action, or tell ordered clips from shuffled ones",
                         {"classify", "order"})
                  .defaults_to("classify"))
      .option(pb::real("scale", "multiplies pixels of 0 to 255; by default 1/255")
                  .above(0)
                  .defaults_to("0.00392156862745098"))
      .option(entries::Unusable::option())
      .defaults("{pipeline: {mode: prefetch, shuffle: true}}");
}

}  // namespace

PB_PLUGIN("video", "1.0",
          with_clip_options(pb::dataset<Ucf101>("ucf101", "16-frame clips of UCF101's videos")
                                .option(pb::path("root", "the folder that holds the class folders")
                                            .defaults_to("~/.cache/plugbench/ucf101"))
                                .option(pb::path("lists",
                                                 "the folder that holds classInd.txt; by default "
                                                 "ucfTrainTestlist, in or beside root"))
                                .option(pb::integer("split", "which of the official splits")
                                            .at_least(1)
                                            .at_most(3)
                                            .defaults_to("1"))),
          with_clip_options(
              pb::dataset<Charades>("charades", "16-frame clips of Charades' action intervals")
                  .option(pb::path("root", "the folder that holds Charades_v1_480 and the CSVs")
                              .defaults_to("~/.cache/plugbench/charades"))))
