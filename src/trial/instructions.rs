//! What an agent is told at each start, and the files in its workspace that repeat it.

use crate::domain::{Error, Result, Settings, Skill};
use crate::record::Mounts;

pub const PROMPT_FILE: &str = "TASK.md";
pub const EVALUATE_FILE: &str = "run_eval.sh";

pub struct Instructions {
    /// The prompt that begins a conversation.
    pub prompt: String,
    /// The path at which the agent can read the prompt again, if it can.
    pub prompt_path: Option<String>,
    /// The text of [`EVALUATE_FILE`], if the agent can ask for verdicts.
    pub evaluate_script: Option<String>,
    /// Whether the agent's processes outlive one start of its program.
    pub keeps_processes: bool,
}

impl Instructions {
    /// Makes instructions of `text` and the user's skill, with no files for the agent.
    pub fn new(text: String, settings: &Settings) -> Self {
        let prompt = text + &settings.skill.as_ref().map(Skill::section).unwrap_or_default();
        Self { prompt, prompt_path: None, evaluate_script: None, keeps_processes: false }
    }

    /// Writes the files into the run directory's workspace, over whatever the agent has made of them.
    pub fn write(&self, on_host: &Mounts) -> Result<()> {
        on_host.put(PROMPT_FILE, 0o644, self.prompt.as_bytes())?;
        self.evaluate_script.as_ref().map_or(Ok(()), |script| on_host.put(EVALUATE_FILE, 0o755, script.as_bytes()))
    }

    /// Returns the prompt that continues an interrupted conversation.
    pub fn continuation(&self, turns_taken: u32, turns: Option<u32>) -> String {
        let place = self.prompt_path.as_ref().map(|path| format!(" in {path}")).unwrap_or_default();
        let used =
            turns.map(|turns| format!(" You have used {turns_taken} of your {turns} turns.")).unwrap_or_default();
        let gone = if self.keeps_processes { "may be gone" } else { "are gone" };
        format!(
            "You were interrupted, and the processes that you had started {gone}. Go on with the task{place}.{used}"
        )
    }

    /// Returns a prompt that points to the file, for a CLI that cannot take the whole prompt as an argument.
    pub fn pointer(&self) -> Result<String> {
        match self.prompt_path {
            Some(_) => {
                Ok(format!("Your task is in {PROMPT_FILE}, in this folder. Read all of it, and do what it says."))
            }
            None => {
                Err(Error::usage("the task's instruction does not fit in an argument, which is how this CLI takes it")
                    .with_mend("shorten it to 120 KiB, or choose another agent"))
            }
        }
    }
}
