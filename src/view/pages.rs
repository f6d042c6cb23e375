//! Finds the page that an address names, and makes it only if the records have changed.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::stamp::Stamp;
use crate::domain::{Error, Result};
use crate::leaderboard::{self, Board};
use crate::record::{find, name, recognise};
use crate::report::ReportOptions;
use crate::report::live::{self, Address, Source};

pub enum Answer {
    /// The page, with an entity tag that changes whenever it does.
    Page {
        html: String,
        tag: String,
    },
    Unchanged,
    NotFound(String),
}

pub struct Pages {
    dir: PathBuf,
    options: ReportOptions,
    /// The latest board, with the stamp of the results that it was built from.
    board: Mutex<Option<(u64, Result<Arc<Board>>)>>,
}

impl Pages {
    /// Refuses records or flags that give no board. A folder that has no record yet may get one, and is accepted.
    pub fn open(dir: &Path, options: ReportOptions) -> Result<Self> {
        let pages = Self { dir: dir.to_owned(), options, board: Mutex::default() };
        match pages.board(Stamp::of(dir)) {
            Err(error) if !find::find_any(dir)?.is_empty() => Err(error),
            _ => Ok(pages),
        }
    }

    /// Answers a request for the page `name`, from a browser that has the version `known_tag`.
    pub fn answer(&self, name: &str, query: &str, known_tag: Option<&str>) -> Answer {
        let address = Address::parse(name, query).and_then(|address| Ok((self.run(&address)?, address)));
        let (run, address) = match address {
            Ok(found) => found,
            Err(error) => return Answer::NotFound(error.cause().to_owned()),
        };
        let stamp = Stamp::of(run.as_ref().unwrap_or(&self.dir));
        let tag = format!("\"{:x}\"", stamp.events);
        if known_tag == Some(&tag) {
            return Answer::Unchanged;
        }
        let source = Source { dir: &self.dir, with_source: self.options.with_source };
        let page = match run {
            Some(run) => source.trial(&run, &address),
            None => self.board(stamp).and_then(|board| source.board(&board, &address)),
        };
        Answer::Page { html: page.unwrap_or_else(|error| live::problem(&self.dir, &error)), tag }
    }

    /// Returns the run directory that an address names, if it names one. It is never a path that a request made up.
    fn run(&self, address: &Address) -> Result<Option<PathBuf>> {
        let trial = address.trial();
        let run = match trial.map(|trial| &trial.path) {
            _ if recognise::is_run(&self.dir) => self.dir.clone(),
            None => return Ok(None),
            Some(path) => {
                let find = |board: Arc<Board>| {
                    let mut runs = board.trials.iter().map(|trial| &trial.path);
                    runs.find(|run| live::relative(&self.dir, run) == *path).cloned()
                };
                let known = self.latest_board().and_then(find);
                let found = known.or_else(|| self.board(Stamp::of(&self.dir)).ok().and_then(find));
                found.ok_or_else(|| Error::usage("There is no such trial."))?
            }
        };
        let member = trial.and_then(|trial| trial.member);
        Ok(Some(member.map_or(run.clone(), |member| run.join(name::MEMBERS).join(member.to_string()))))
    }

    fn latest_board(&self) -> Option<Arc<Board>> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner).clone()?.1.ok()
    }

    fn board(&self, stamp: Stamp) -> Result<Arc<Board>> {
        let mut latest = self.board.lock().unwrap_or_else(PoisonError::into_inner);
        latest.take_if(|(results, _)| *results != stamp.results);
        let build = || leaderboard::build(std::slice::from_ref(&self.dir), &self.options.ranking).map(Arc::new);
        latest.get_or_insert_with(|| (stamp.results, build())).1.clone()
    }
}
