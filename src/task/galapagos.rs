//! The loader for Galapagos' `card.yaml`. The card may hold the answer, so it is never among the task's files.

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::downloads::Resource;
use super::folder::{self, Folder};
use super::manifest::{CascadeKey, EnvKey, EnvironmentKeys, Manifest, OneOrMany, ScorerKeys};
use super::native::{self, Draft};
use super::overrides::Overrides;
use super::python::Sources;
use super::rules;
use super::stages::{self, StageRules};
use super::yaml::Document;
use crate::domain::{Error, Format, ImageSource, Mean, Network, Result, Task};

/// Keys of `task.yaml`, each with the card's name for it, which an error uses.
const ALIASES: [(&str, &str); 11] = [
    ("solution", "components.initial_program"),
    ("scorer.python", "components.evaluator"),
    ("scorer.cascade", "evaluation.cascade_thresholds"),
    ("scorer.timeout", "constraint.est_runtime_s"),
    ("environment.pip", "library"),
    ("environment.image", "evaluation.base_image"),
    ("environment.dockerfile", "evaluation.dockerfile"),
    ("environment.env", "evaluation.env"),
    ("environment.gpus", "evaluation.gpus"),
    ("environment.memory", "evaluation.memory"),
    ("environment.cpus", "evaluation.cpus"),
];
/// The files that are no part of the task: cards, and Galapagos' record of what it has downloaded.
const LEFT_OUT: [&str; 3] = ["card.yaml", "card.yml", ".galapagos_resources.json"];
/// The pip requirement for ALE-Bench. It is published only as source, and anyone could own the package names that cards
/// give it.
const ALE_BENCH: &str = "ale_bench[eval] @ https://github.com/SakanaAI/ALE-Bench/archive/refs/heads/main.zip";

#[derive(Deserialize)]
struct Card {
    name: Option<String>,
    organization: Option<String>,
    family: Option<String>,
    description: Option<String>,
    summary: Option<String>,
    system_message: Option<String>,
    language: Option<String>,
    library: Option<OneOrMany>,
    components: Option<Components>,
    seed: Option<Seed>,
    prompt: Option<FreeFormMap>,
    metadata: Option<FreeFormMap>,
    constraint: Option<FreeFormMap>,
    evaluation: Option<Evaluation>,
    external_resources: Option<Vec<Resource>>,
    controller: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct Components {
    initial_program: Option<String>,
    seed: Option<String>,
    evaluator: Option<String>,
}

#[derive(Deserialize)]
struct Seed {
    path: Option<String>,
}

/// The keys that are read from a card's `prompt`, `metadata` and `constraint`.
#[derive(Deserialize)]
struct FreeFormMap {
    system_message: Option<String>,
    est_runtime_s: Option<String>,
    gpu: Option<String>,
    network: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
struct Evaluation {
    cascade_evaluation: Option<bool>,
    cascade_thresholds: Option<Vec<f64>>,
    dockerfile: Option<String>,
    base_image: Option<String>,
    requirements: Option<OneOrMany>,
    python_bin: Option<String>,
    env: Option<EnvKey>,
    docker_access: Option<bool>,
    gpus: Option<String>,
    network: Option<String>,
    memory: Option<String>,
    cpus: Option<f64>,
}

pub fn load(path: &Path, overrides: &Overrides) -> Result<Task> {
    let root = folder::root_of(path)?;
    let source = root.join(path.file_name().unwrap_or_default());
    let document = Document::read(path)?.lenient();
    let mut card: Card = document.parse()?;
    let evaluation = card.evaluation.take().unwrap_or_default();
    card.check(&evaluation, &document)?;
    let mut folder = Folder::list(&root, &source)?;
    folder.leave_out(|name| LEFT_OUT.contains(&name));
    let resources = card.external_resources.iter().flatten().enumerate().map(|(index, resource)| {
        resource.resolve(&mut folder).map_err(|error| document.blame(&format!("external_resources.{index}"), error))
    });
    let downloads = resources.collect::<Result<_>>()?;

    let components = card.components.take().unwrap_or_default();
    let first_present = |names: [&str; 2]| {
        names.into_iter().find(|name| folder.files().contains_key(*name)).unwrap_or(names[0]).to_owned()
    };
    let named = [overrides.selection.program.clone(), components.initial_program, components.seed];
    let seed = named.into_iter().flatten().next().or(card.seed.take().and_then(|seed| seed.path));
    let seed = seed.unwrap_or_else(|| first_present(["initial_program.py", "initial_program.txt"]));
    let evaluator = overrides.selection.evaluator.clone().or(components.evaluator);
    let evaluator = evaluator.unwrap_or_else(|| first_present(["evaluator.py", "eval.py"]));
    let sources = Sources::read(&folder, Some(&evaluator), Some(&seed));
    let manifest = Manifest {
        name: card.name.clone(),
        description: Some(card.task_description(&seed)),
        solution: Some(seed),
        // These families' evaluators give these scores for a failure, since their valid scores may be negative.
        failure_score: [("LLM-SRBench", -30.0), ("ALE-Bench", -1e9)]
            .into_iter()
            .find_map(|(organization, score)| card.is_from(organization).then_some(score)),
        scorer: Some(ScorerKeys {
            python: Some(evaluator),
            cascade: Some(cascade(&evaluation)),
            timeout: Some(card.stage_limit().map_err(|error| document.blame("constraint.est_runtime_s", error))?),
            timed: Some(card.is_from("AlgoTune") || card.family.as_deref() == Some("gpu_kernel_optimization")),
            ..ScorerKeys::default()
        }),
        environment: Some(card.environment(evaluation, &sources, &folder)),
        ..Manifest::default()
    };
    let mut task = native::build(Draft { manifest, folder, source, document, aliases: &ALIASES }, overrides)?;
    if let ImageSource::Dockerfile { context, .. } = &mut task.environment.image {
        *context = root;
    }
    let mean = Mean { counts_switches: true, except: Vec::new() };
    stages::apply(
        &mut task.scorer,
        StageRules { most_stages: 3, margin: Duration::from_secs(30), mean },
        &sources,
        overrides,
    );
    Ok(Task { format: Format::Galapagos, downloads, ..task })
}

fn cascade(evaluation: &Evaluation) -> CascadeKey {
    match (evaluation.cascade_evaluation.unwrap_or(true), &evaluation.cascade_thresholds) {
        (true, Some(thresholds)) if !thresholds.is_empty() => CascadeKey::Thresholds(thresholds.clone()),
        (is_on, _) => CascadeKey::Switch(is_on),
    }
}

/// Whether a free-text value asks for something. A card may also write `none` or `no` there.
fn is_wanted(text: &str) -> bool {
    !matches!(&*text.trim().to_lowercase(), "" | "false" | "no" | "none" | "off" | "0")
}

impl Card {
    fn is_from(&self, organization: &str) -> bool {
        self.organization.as_deref() == Some(organization)
    }

    fn check(&self, evaluation: &Evaluation, document: &Document) -> Result<()> {
        let fault = |key, cause: &str, help: &str| Err(document.blame(key, Error::usage(cause).with_mend(help)));
        if self.controller.is_some() {
            return fault("controller", "this card describes a search method", "give a task's card");
        }
        if evaluation.python_bin.as_deref().is_some_and(|name| !matches!(name, "python" | "python3")) {
            let help = "make that interpreter the image's python3, and remove this key";
            return fault("evaluation.python_bin", "evaluators are run by python3", help);
        }
        Ok(())
    }

    fn task_description(&self, seed: &str) -> String {
        let nested = [&self.prompt, &self.metadata].into_iter().flatten().map(|notes| &notes.system_message);
        let is_not_blank = |text: &&String| !text.trim().is_empty();
        let role = [&self.system_message].into_iter().chain(nested).flatten().find(is_not_blank);
        let statement = [&self.description, &self.summary, &self.name].into_iter().flatten().find(is_not_blank);
        let mut parts: Vec<&str> = role.into_iter().chain(statement).map(|text| text.trim()).collect();
        parts.dedup();
        native::description_from(seed, &parts.join("\n\n"))
    }

    /// Returns the time limit for one stage, in seconds, from the card's estimate of its run time.
    fn stage_limit(&self) -> Result<String> {
        let estimates = [&self.constraint, &self.metadata].into_iter().flatten();
        let estimate = estimates.filter_map(|notes| notes.est_runtime_s.as_deref()).find(|text| is_wanted(text));
        Ok((rules::duration(estimate.unwrap_or("60"))?.as_secs() * 4 + 30).to_string())
    }

    fn environment(&self, evaluation: Evaluation, sources: &Sources, folder: &Folder) -> EnvironmentKeys {
        let dockerfile = evaluation.dockerfile.or_else(|| Some(folder.file("Dockerfile").ok()?.0));
        let (pip, apt) = match (&dockerfile, evaluation.requirements.filter(|list| !list.as_slice().is_empty())) {
            (Some(_), _) => (Vec::new(), Vec::new()),
            (None, Some(requirements)) => (requirements.as_slice().to_vec(), Vec::new()),
            (None, None) => self.packages(sources, evaluation.base_image.is_none()),
        };
        let constraint = self.constraint.as_ref();
        let needs = |need: Option<&String>| need.is_some_and(|text| is_wanted(text));
        let downloads = needs(constraint.and_then(|notes| notes.network.as_ref()))
            || ["huggingface_hub", "datasets"].into_iter().any(|module| sources.imports(module));
        let owner = self.organization.as_deref().or(self.name.as_deref()).unwrap_or("galapagos");
        let cache = owner.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let gpus = needs(constraint.and_then(|notes| notes.gpu.as_ref())).then(|| "all".to_owned());
        EnvironmentKeys {
            image: evaluation.base_image.filter(|_| dockerfile.is_none()),
            dockerfile,
            pip: Some(OneOrMany::Many(pip)),
            apt: Some(OneOrMany::Many(apt)),
            env: evaluation.env,
            memory: evaluation.memory,
            cpus: evaluation.cpus,
            gpus: evaluation.gpus.or(gpus),
            docker_access: evaluation.docker_access.or(Some(sources.imports("ale_bench"))),
            cache: downloads.then(|| cache.chars().take(64).collect()),
            network: needs(evaluation.network.as_ref()).then_some(Network::Bridge),
            allow_hosts: sources.mentions("FRONTIERCS_JUDGE_URL").then(|| OneOrMany::One("localhost:8081".into())),
            ..EnvironmentKeys::default()
        }
    }

    /// Returns the packages for pip and for apt. A card's `library` also names toolchains, crates and R packages.
    fn packages(&self, sources: &Sources, is_our_base: bool) -> (Vec<String>, Vec<String>) {
        let language = self.language.as_deref().unwrap_or_default().to_lowercase();
        let toolchain = match &*language {
            "c++" | "cpp" | "c" => Some("g++"),
            "rust" => Some("cargo"),
            "r" => Some("r-base-core"),
            _ => None,
        };
        let (mut pip, mut apt) = (Vec::new(), Vec::from_iter(toolchain.map(str::to_owned)));
        let entries = self.library.iter().flat_map(OneOrMany::as_slice);
        for entry in entries.map(|entry| entry.trim()).filter(|entry| is_wanted(entry)) {
            match entry {
                "ale_bench" | "ale_bench_eval" => pip.push(ALE_BENCH.to_owned()),
                "mlir" | "llvm" | "cargo" => {}
                _ if toolchain.is_none() || sources.imports(entry) => pip.push(entry.to_owned()),
                _ if language == "r" && !matches!(entry, "numpy" | "scipy") => {
                    apt.push(format!("r-cran-{}", entry.to_lowercase()));
                }
                _ => {}
            }
        }
        (sources.with_imported_packages(pip), if is_our_base { apt } else { Vec::new() })
    }
}
