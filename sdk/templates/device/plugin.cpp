// Has the interpreter run a module, and counts the runs.
#include <tenon/device.hpp>
#include <tenon/sdk.hpp>

namespace {

using namespace tenon;

// One instance of a program.
class Counting {
 public:
  Counting(Node module, const TenonMemory* /*memory*/) {
    const Service<TenonDevice> inner = interpreter();
    check(inner->open(inner.call, module.handle(), nullptr, &instance_));
    close_ = inner->close;
  }
  Counting(const Counting&) = delete;
  Counting& operator=(const Counting&) = delete;
  ~Counting() { close_(instance_); }

  void run(const TenonArguments& arguments) {
    const Service<TenonDevice> inner = interpreter();
    check(inner->run(inner.call, instance_, &arguments));
    metric("PLUGIN_NAME.runs", ++runs_);
  }

 private:
  static Service<TenonDevice> interpreter() {
    return acquire<TenonDevice>(TENON_DEVICE, "interpreter", Need::kRequired);
  }

  void* instance_ = nullptr;
  void (*close_)(void*) = nullptr;
  double runs_ = 0;
};

}  // namespace

TENON_PLUGIN(R"(
name = 'PLUGIN_NAME'
version = '0.1.0'
help = 'Provides one device.'

[device.PLUGIN_NAME]
help = 'Has the interpreter run a module, and counts the runs.'
runs = 'module'
)",
             device<Counting>("PLUGIN_NAME"));
