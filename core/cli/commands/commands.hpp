// Each command returns the exit status. A thrown Failure means status 2: nothing has been trained.
#pragma once

#include "cli/syntax/arguments.hpp"
#include "supervisor/loop/supervisor.hpp"

namespace stoker::cli {

using syntax::Arguments;

// These need only the install.
int new_command(const Arguments& arguments);
int paths_command(const Arguments& arguments);
int completion_command(const Arguments& arguments);

// These need only a run's folder.
int status_command(const Arguments& arguments);
int metrics_command(const Arguments& arguments);
int stop_command(const Arguments& arguments);
int stacks_command(const Arguments& arguments);
int ls_command(const Arguments& arguments);
int compare_command(const Arguments& arguments);
int report_command(const Arguments& arguments);
int logs_command(const Arguments& arguments);

// These need plugins, and so run in a supervisor, under a keeper.
int run_command(const Arguments& arguments, supervisor::Context& context);
int exec_command(const Arguments& arguments, supervisor::Context& context);
int resume_command(const Arguments& arguments, supervisor::Context& context);
int sweep_command(const Arguments& arguments, supervisor::Context& context);
int eval_command(const Arguments& arguments, supervisor::Context& context);
int predict_command(const Arguments& arguments, supervisor::Context& context);
int export_command(const Arguments& arguments, supervisor::Context& context);
int check_command(const Arguments& arguments, supervisor::Context& context);
int plugins_command(const Arguments& arguments, supervisor::Context& context);
int plugins_test_command(const Arguments& arguments, supervisor::Context& context);
int schema_command(const Arguments& arguments, supervisor::Context& context);
int complete_command(const Arguments& arguments, supervisor::Context& context);
int sync_command(const Arguments& arguments, supervisor::Context& context);
int clone_command(const Arguments& arguments, supervisor::Context& context);
int bench_command(const Arguments& arguments, supervisor::Context& context);
int tune_command(const Arguments& arguments, supervisor::Context& context);
int submit_command(const Arguments& arguments, supervisor::Context& context);
int doctor_command(const Arguments& arguments, supervisor::Context& context);

}  // namespace stoker::cli
