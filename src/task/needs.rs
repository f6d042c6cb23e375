//! Finds what a task's code needs from outside its container, for `sandbox check` to list.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::folder::Folder;
use super::python::Sources;
use crate::domain::Need;

/// The modules whose import shows a need.
const MODULES: [(&str, Need, &str); 11] = [
    ("triton", Need::Gpu, "for Triton"),
    ("cupy", Need::Gpu, "for CuPy"),
    ("pycuda", Need::Gpu, "for PyCUDA"),
    ("mlx", Need::Gpu, "Apple's, for MLX"),
    ("datasets", Need::DataSet, "from Hugging Face"),
    ("kagglehub", Need::DataSet, "from Kaggle"),
    ("yfinance", Need::DataSet, "from Yahoo Finance"),
    ("AlgoTuneTasks", Need::DataSet, "a checkout of AlgoTune"),
    ("openai", Need::Network, "a model's API"),
    ("anthropic", Need::Network, "a model's API"),
    ("frontier_cs", Need::Judge, "Frontier-CS and its package"),
];
/// The code that shows a need.
const CODE: [(&str, Need, &str); 6] = [
    ("torch.cuda.Event(", Need::Gpu, "for CUDA"),
    ("nvcc", Need::Gpu, "for CUDA"),
    ("huggingface.co/datasets/", Need::DataSet, "from Hugging Face"),
    ("from shinka.llm", Need::Network, "a model's API"),
    ("from coral.agent", Need::Network, "a model's API"),
    ("urlopen(", Need::Network, "a web service"),
];
/// The programs that start containers.
const CONTAINER_PROGRAMS: [&str; 2] = ["docker", "harbor"];

/// Returns the needs that the task's files and its code show, each with a description.
pub fn of(folder: &Folder, all: &[&Sources]) -> Vec<(Need, String)> {
    let fetchers = folder.files().keys().filter(|name| is_fetcher(name));
    let mut needs: Vec<_> = fetchers.map(|name| (Need::DataSet, format!("from {name}"))).collect();
    for sources in all {
        let imported = MODULES.iter().filter(|(module, ..)| sources.imports(module));
        let shown = imported.chain(CODE.iter().filter(|(code, ..)| sources.mentions(code)));
        needs.extend(shown.map(|(_, need, what)| (*need, (*what).to_owned())));
        if sources.quotes("cuda") && !sources.mentions("is_available(") && !sources.quotes("cpu") {
            needs.push((Need::Gpu, "for CUDA".into()));
        }
        if sources.imports("requests") && ["requests.get(", "requests.post("].iter().any(|call| sources.mentions(call))
        {
            needs.push((Need::Network, "a web service".into()));
        }
        let programs = CONTAINER_PROGRAMS.iter().filter(|program| sources.quotes(program));
        needs.extend(programs.map(|program| (Need::Socket, format!("for `{program}`"))));
    }
    if let Some(sources) = all.first().filter(|_| needs.iter().all(|(need, _)| *need != Need::DataSet)) {
        needs.extend(absent_data(folder, sources).map(|name| (Need::DataSet, format!("{name}, which is absent"))));
    }
    needs
}

fn is_fetcher(name: &str) -> bool {
    let own = name.rsplit('/').next().unwrap_or(name);
    own.starts_with("download") && (own.ends_with(".sh") || own.ends_with(".py"))
}

/// Returns the files and folders that the scorer keeps in variables named for data, and that the task lacks.
fn absent_data<'a>(folder: &'a Folder, sources: &'a Sources) -> impl Iterator<Item = &'a str> {
    // This matches the last string of a line such as `DATA_ROOT = os.path.join(HERE, "data")`.
    static PLACE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#"(?im)^[ \t]*\w*(?:data|dataset|workload)s?_(?:root|dir|path|file) *=.*["']([\w./-]+)["']\)*\s*$"#)
            .ok()
    });
    let places = PLACE.iter().flat_map(|line| line.captures_iter(sources.scorer()));
    places.filter_map(|found| Some(found.get(1)?.as_str())).filter(|place| {
        let Some(own) = Path::new(place).file_name() else { return false };
        // The string may name a package, as in `grader.data`.
        let package = Path::new(own).extension();
        !folder.files().keys().flat_map(Path::new).any(|part| part == own || Some(part) == package)
    })
}
