//! How much of each thing a page shows. docs/reference/limits.md lists the main limits.

pub const NOTES: usize = 30;
pub const PROBLEMS: usize = 50;
/// The number of pairs among 20 entrants.
pub const COMPARISONS: usize = 190;
pub const GRID_CELLS: usize = 10_000;
pub const PLOTTED_TASKS: usize = 60;
pub const PLOTTED_ENTRANTS: usize = 12;
pub const CURVE_POINTS: usize = 100;
pub const LISTED_TRIALS: usize = 2000;
pub const FLAGS: usize = 30;

/// The trials in a list, the trials that are plotted, and the checkpoints, on one live page.
pub const LIVE_ROWS: usize = 100;
pub const LIVE_CURVES: usize = 300;
pub const LIVE_CHECKPOINTS: usize = 100;

pub const ROUNDS: usize = 101;
pub const TASKS_OF_A_ROUND: usize = 200;
pub const EDITS_OF_A_ROUND: usize = 10;
pub const FAILED_CALLS_OF_A_ROUND: usize = 5;

/// The length at which any one text is cut, however few trials the page has.
pub const TEXT_CHARACTERS: usize = 4000;
/// The length up to which a text is always shown, however many trials the page has.
const MIN_TEXT_CHARACTERS: usize = 120;

/// How much of one trial a page shows. Each figure is the total for the trial.
#[derive(Debug, Clone, Copy)]
pub struct TrialLimits {
    pub checkpoints: usize,
    /// The first checkpoint to show. Without it, a page shows the seed, the best and the latest.
    pub first_checkpoint: Option<u32>,
    pub metrics: usize,
    pub feedback_characters: usize,
    pub diff_lines: usize,
    pub diff_characters: usize,
    pub steps: usize,
    pub step_characters: usize,
    /// The number of items in each list of a review.
    pub review_items: usize,
    /// The length of each other text, such as an error, a command or an item of a review.
    pub text_characters: usize,
    /// Whether a submission's source is shown.
    pub with_source: bool,
}

impl TrialLimits {
    /// Returns the limits for each trial of a page that lists `trials` of them. They share the page's totals evenly.
    pub fn among(trials: usize) -> Self {
        let share = |of_page: usize, most: usize| (of_page / trials.clamp(1, LISTED_TRIALS)).min(most);
        Self {
            checkpoints: share(6000, 1500),
            first_checkpoint: None,
            metrics: share(24_000, 18_000),
            feedback_characters: share(1_000_000, 250_000),
            diff_lines: share(60_000, 30_000),
            diff_characters: share(2_500_000, 1_500_000),
            steps: share(20_000, 2000),
            step_characters: share(3_000_000, 1_000_000),
            review_items: share(1000, 20).max(2),
            text_characters: characters_each(200_000, trials),
            with_source: false,
        }
    }
}

/// Returns the length of each of `texts` texts that share `characters`.
pub fn characters_each(characters: usize, texts: usize) -> usize {
    (characters / texts.max(1)).clamp(MIN_TEXT_CHARACTERS, TEXT_CHARACTERS)
}
