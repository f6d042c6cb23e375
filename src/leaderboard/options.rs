//! The flags that choose what is ranked, which `leaderboard` and `report` share. A field's comment is its flag's help.

use std::path::PathBuf;

use crate::record::entries::Choice;

#[derive(Debug, Clone, Default, PartialEq, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Ranking")]
pub struct RankingOptions {
    /// Take reference scores from this YAML file, with a line like `TASK: 2.5` for each; no hash changes
    #[arg(long, value_name = "FILE")]
    pub references: Option<PathBuf>,
    /// Rank only the trials whose task/entrant/repeat matches, such as 'circle*' or '*/sonnet'; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub only: Vec<String>,
    /// Leave out the trials that match; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub exclude: Vec<String>,
    /// Which of an entrant's submissions for a task counts
    #[arg(long, value_name = "WHICH", value_enum, default_value_t)]
    pub choose: Choice,
    /// Rank no score whose isolation was weaker than sealed
    #[arg(long)]
    pub require_sealed: bool,
}
