//! The command line: arguments, terminal output, logging and exit codes. Each command has its own file.

mod apply;
mod audit;
mod build;
mod check;
mod clean;
mod close;
mod diff;
mod doctor;
mod entries;
mod help;
mod hint;
mod init;
mod last;
mod leaderboard;
mod list;
mod logging;
mod manual;
mod narrative;
mod pack;
mod report;
mod resume;
mod review;
mod run;
mod schema;
mod score;
mod shell;
mod show;
mod signals;
mod slurm;
mod sweep;
mod terminal;
mod tune;
mod verify;
mod view;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::terminal::Terminal;
use crate::domain::{EngineChoice, Error, ErrorKind, Result, Status};
use crate::environment::RunContext;

/// Runs a coding agent on an optimisation task in a locked-down container, and scores every version of its solution.
#[derive(Parser)]
#[command(name = "sandbox", version, max_term_width = 120)]
// This makes `--turns -1` a wrong value, not an unknown flag.
#[command(mut_subcommands(|command| command.allow_negative_numbers(true)))]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON value on stdout; progress goes to stderr
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
    /// Log each phase to stderr; -vv also logs engine calls and requests. RUST_LOG selects by module
    #[arg(long, short, global = true, action = clap::ArgAction::Count, help_heading = "Output")]
    verbose: u8,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
/// The arguments of a command that starts containers.
struct OnEngine<T: clap::Args> {
    #[command(flatten)]
    own: T,
    #[command(flatten)]
    engine: EngineChoice,
}

#[derive(Subcommand)]
enum Command {
    /// Run one trial of an agent on a task
    Run(Box<OnEngine<run::Arguments>>),
    /// Continue an unfinished trial with what is left of its budgets
    Resume(Box<OnEngine<resume::Arguments>>),
    /// Give the agent of a running or unfinished trial a message
    Hint(hint::Arguments),
    /// Run several agents on several tasks; run it again to finish what is missing
    Sweep(Box<OnEngine<sweep::Arguments>>),
    /// Rank stored trials, with intervals
    Leaderboard(leaderboard::Arguments),
    /// Have a model say what a trial tried, why it stalled, and whether it cheated
    Review(Box<OnEngine<review::Arguments>>),
    /// Improve a file of advice for an agent, keeping only the edits that help
    Tune(Box<OnEngine<tune::Arguments>>),
    /// Score a solution in a fresh container, with no agent and no login
    Score(Box<OnEngine<score::Arguments>>),
    /// Write the entrants' copy of a task, without its hidden or private files
    Pack(pack::Arguments),
    /// End a contest: score each entrant's entry on the private data, and rank
    Close(Box<OnEngine<close::Arguments>>),
    /// Check stored runs, and score their final solutions again
    Verify(Box<OnEngine<verify::Arguments>>),
    /// Validate tasks and say what each needs, without Docker
    Check(check::Arguments),
    /// Probe scorers for flaws, with no model; exits 1 if one is found
    Audit(Box<OnEngine<audit::Arguments>>),
    /// Write a task for a git repository, or a small one that runs as it is
    Init(init::Arguments),
    /// Commit the best version of a run on a new branch of its repository
    Apply(apply::Arguments),
    /// Open a shell in a task's container, as its agent or its scorer
    Shell(Box<OnEngine<shell::Arguments>>),
    /// Print the JSON Schema of a file, for editors
    Schema(schema::Arguments),
    /// Build the images of tasks, so that a run needs no download
    Build(Box<OnEngine<build::Arguments>>),
    /// Show a trial, a sweep or a tuning, and follow one that is live
    Show(show::Arguments),
    /// List runs, newest first
    List(list::Arguments),
    /// Compare two runs, or one with its seed: settings, scores and code
    Diff(diff::Arguments),
    /// Watch runs live in a browser
    View(view::Arguments),
    /// Write one self-contained HTML page on a trial, a sweep or a tuning
    Report(report::Arguments),
    /// Say what is missing on this machine, and how to fix it
    Doctor,
    /// Show what sandbox keeps on disk, and free it by age or size
    Clean(clean::Arguments),
    /// Print a shell's completion script
    Completions(manual::Completions),
    /// Print the manual page, or write one for each command
    Man(manual::Man),
}

fn program() -> clap::Command {
    help::arrange(Arguments::command())
}

/// Runs the `sandbox` program. This is not part of the library's stable interface.
pub fn main() -> ExitCode {
    let arguments = match program().try_get_matches().and_then(|matches| Arguments::from_arg_matches(&matches)) {
        Ok(arguments) => arguments,
        Err(refusal) if refusal.use_stderr() => refusal.exit(),
        Err(help) => {
            let terminal = Terminal::new(false);
            terminal.check_write("stdout", help.print().and_then(|()| std::io::stdout().flush()));
            return exit_code(Ok(0), &terminal);
        }
    };
    let terminal = Terminal::new(arguments.json);
    logging::install(arguments.verbose, &terminal);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let outcome = crate::domain::Context::or_environment(runtime, || "cannot start").and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(arguments.command, &terminal));
        // What is still under way, such as a build that was interrupted, is not worth waiting for.
        runtime.shutdown_background();
        outcome
    });
    exit_code(outcome, &terminal)
}

/// Reports a command's error and any output that was lost, and returns the exit code.
fn exit_code(outcome: Result<u8>, terminal: &Terminal) -> ExitCode {
    let report = |error: Error| {
        terminal.error(&error);
        if error.kind() == ErrorKind::Usage { 2 } else { Status::of(&error).exit_code() }
    };
    let code = outcome.unwrap_or_else(report);
    // The codes 0 and 1 promise a result, such as an invalid score. Any other already names a failure.
    let lost = terminal.check_output().err().map(report);
    ExitCode::from(lost.filter(|_| code <= 1).unwrap_or(code))
}

/// Runs a command, and returns its exit code.
async fn dispatch(command: Command, terminal: &Terminal) -> Result<u8> {
    let context =
        RunContext { observer: narrative::observer(terminal), progress: terminal.progress(), ..RunContext::default() };
    let on = |engine_choice| RunContext { engine_choice, ..context.clone() };
    let outcome = match command {
        Command::Run(it) => run::execute(it.own, terminal, &on(it.engine)).await,
        Command::Resume(it) => resume::execute(it.own, terminal, &on(it.engine)).await,
        Command::Sweep(it) => sweep::execute(it.own, terminal, &on(it.engine)).await,
        Command::Review(it) => review::execute(it.own, terminal, &on(it.engine)).await,
        Command::Tune(it) => tune::execute(it.own, terminal, &on(it.engine)).await,
        Command::Score(it) => signals::or_interrupted(score::execute(it.own, terminal, &on(it.engine))).await,
        Command::Close(it) => signals::or_interrupted(close::execute(it.own, terminal, &on(it.engine))).await,
        Command::Pack(arguments) => pack::execute(&arguments, terminal),
        Command::Build(it) => signals::or_interrupted(build::execute(it.own, terminal, &on(it.engine))).await,
        Command::Verify(it) => signals::or_interrupted(verify::execute(it.own, terminal, &on(it.engine))).await,
        Command::Audit(it) => signals::or_interrupted(audit::execute(it.own, terminal, &on(it.engine))).await,
        Command::Hint(arguments) => hint::execute(&arguments, terminal),
        Command::Leaderboard(arguments) => leaderboard::execute(&arguments, terminal),
        Command::Check(arguments) => check::execute(arguments, terminal).await,
        Command::Init(arguments) => init::execute(&arguments, terminal),
        Command::Apply(arguments) => apply::execute(arguments, terminal).await,
        Command::Shell(it) => shell::execute(it.own, terminal, &on(it.engine)).await,
        Command::Schema(arguments) => Ok(schema::execute(&arguments, terminal)),
        Command::Show(arguments) => show::execute(&arguments, terminal).await,
        Command::List(arguments) => list::execute(&arguments, terminal),
        Command::Diff(arguments) => diff::execute(&arguments, terminal),
        Command::View(arguments) => view::execute(arguments, terminal, &context).await,
        Command::Report(arguments) => report::execute(arguments, terminal),
        Command::Completions(arguments) => Ok(manual::completions(&arguments, program(), terminal)),
        Command::Man(arguments) => manual::man(&arguments, program(), terminal),
        Command::Doctor => doctor::execute(terminal).await,
        Command::Clean(arguments) => clean::execute(&arguments, terminal).await,
    };
    context.leave_engine().await;
    outcome
}
