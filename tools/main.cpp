// The pmembb command.

#include <CLI/CLI.hpp>

#include "base/error.hpp"
#include "base/guard_host.hpp"
#include "base/settings.hpp"
#include "tools/commands.hpp"
#include "tools/guard/request.hpp"

namespace pmembb {
namespace {

constexpr const char* kExamples = R"(
Examples:
  pmembb run -n 48 ./simulation                    start a job with this installation of pmembb
  pmembb status --path /mnt/pmem                   see what is pending on this node
  pmembb drain --path /mnt/pmem                    finish what ended jobs have left here
  mpiexec --map-by ppr:1:node pmembb drain         the same for files that several nodes hold
  pmembb format --path /dev/dax0.0 --wipe          clear a device between users

The exit status is 1 when anything is left undone.)";

int run(int argc, char** argv) {
  exempt_process_from_guard();
  const std::string_view name = argc > 1 ? argv[1] : "";
  // All of its arguments are mpiexec's, --help among them.
  if (argc > 2 && name == "run") run_command({argv + 2, argv + argc});
  if (name == "check") return check_command(argc - 1, argv + 1);
  if (name == "exec") return exec_command(argc - 1, argv + 1);
  if (name == guard::request::kCommand) return serve_guard_request(argc - 1, argv + 1);

  CLI::App app("Looks after the logs of pmembb, the burst buffer for MPI-IO.", "pmembb");
  app.footer(kExamples)->require_subcommand(1);
  app.set_version_flag("--version", "pmembb " PMEMBB_VERSION);
  Arguments arguments;
  // Left to CLI11, the variable would be read for the other commands too, and replace the chosen one's --path.
  if (const char* path = getenv("OMPI_MCA_io_pmembb_path")) arguments.path = path;
  std::string size;
  bool (*chosen)(const Arguments&) = nullptr;
  const auto add = [&](const char* name, const char* help, const char* example, bool (*command)(const Arguments&)) {
    CLI::App* subcommand =
        app.add_subcommand(name, help)->footer(fmt::format("Example:\n  pmembb {} {}", name, example));
    subcommand->callback([&chosen, command] { chosen = command; });
    subcommand->add_option("--path", arguments.path,
                           "The pool's directory or device; default $OMPI_MCA_io_pmembb_path, else /dev/shm");
    subcommand->add_flag("--json", arguments.json, "Report as JSON");
    return subcommand;
  };

  add("status", "Show capacity, files, pending bytes, and whether their jobs are alive", "--json", status_command)
      ->add_flag("--prometheus", arguments.prometheus, "Report in Prometheus's text format")
      ->excludes("--json");
  CLI::App* drain = add("drain", "Write pending data to the real files; under mpiexec, from several nodes",
                        "--path /mnt/pmem checkpoint.h5", drain_command);
  drain->add_option("FILE", arguments.files, "Default: all files");
  drain->add_option("--into", arguments.into, "Apply FILE's log to this file, whatever has become of FILE");
  add("verify", "Check the checksums of all pending data", "--path /dev/dax0.0", verify_command);
  add("discard", "Drop a file's pending and cached data, and accept the file as it is", "checkpoint.h5",
      discard_command)
      ->add_option("FILE", arguments.files)
      ->required();
  CLI::App* gc = add("gc", "Free logs that can never be applied, and idle pools", "--older-than 7d", gc_command);
  gc->add_flag("--dry-run", arguments.dry_run, "Only say what would be freed");
  gc->add_option_function<std::string>(
      "--older-than", [&](const std::string& age) { arguments.older_than = age; },
      "Free only what is this old, and then also logs whose file cannot be found");
  CLI::App* stage = add("stage", "Load files into the pool for a job to read; under mpiexec, a share on each node",
                        "--path /mnt/pmem checkpoint.h5", stage_command);
  stage->add_option("FILE", arguments.files)->required();
  stage->add_option("--size", size, "As in io_pmembb_size")->envname("OMPI_MCA_io_pmembb_size");
  CLI::App* format = add("format", "Create a ready pool", "--path /mnt/pmem --size 100G", format_command);
  format->add_option("--size", size, "As in io_pmembb_size");
  format->add_flag("--wipe", arguments.wipe, "First erase whatever is there, pending data too");
  add("doctor", "Check this node's set-up and a folder's file system, and suggest remedies",
      "--path /mnt/pmem /scratch/run", doctor_command)
      ->add_option("FOLDER", arguments.files, "Where jobs keep their files; default: the working directory")
      ->expected(0, 1);
  app.add_subcommand("check", "Say whether real files are whole, from any node");
  app.add_subcommand("exec", "Run any program so that it never sees an incomplete file");
  app.add_subcommand("run", "Call mpiexec with pmembb switched on")->add_option("MPIEXEC-ARGS", size)->required();
  CLI11_PARSE(app, argc, argv);

  Error::stop_telling();
  Settings settings;
  setting_named("path").assign("--path", arguments.path, settings);
  setting_named("size").assign("--size", size, settings);
  arguments.path = settings.path;
  arguments.size = settings.size;
  for (const std::string& path : {arguments.path, arguments.into}) refuse_foreign_links(path);
  for (const std::string& path : arguments.files) refuse_foreign_links(path);
  return chosen(arguments) ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace pmembb

int main(int argc, char** argv) {
  try {
    return pmembb::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "pmembb: %s\n", error.what());
    return EXIT_FAILURE;
  }
}
