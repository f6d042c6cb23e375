use std::fs;

use super::*;
use crate::domain::Grant;

const IMAGE: &str = "[environment]\ndocker_image = 'base'\n";
const COMPOSE: &str = "environment/docker-compose.yaml";

fn load_with(manifest: &str, files: &[(&str, &str)]) -> Result<Task> {
    let folder = tempfile::tempdir().unwrap();
    let usual = [("task.toml", manifest), ("instruction.md", "Do it."), (TEST_SCRIPT, "#!/bin/sh\n")];
    for (name, text) in usual.iter().chain(files) {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    crate::task::load(folder.path())
}

#[test]
fn old_spellings_give_the_same_task_as_new_ones() {
    let old = format!("version = '1.0'\n{IMAGE}memory = '2G'\nstorage = '10G'\nallow_internet = false");
    let new = format!("{IMAGE}memory_mb = 2048\nstorage_mb = 10240\nnetwork_mode = 'no-network'");
    let (old, new) = (load_with(&old, &[]).unwrap(), load_with(&new, &[]).unwrap());
    assert_eq!((old.environment.memory, &old.environment.egress), (Some(2 << 30), &Egress::default()));
    assert_eq!(old.hash, new.hash);
}

#[test]
fn canaries_and_ignored_files_are_left_out_and_only_the_environment_is_open() {
    let instruction = ("instruction.md", "<!-- A CANARY -->\n# canary 2\n\n# Feed the canary\n");
    let files = [instruction, (".harborignore", "*.log\n"), ("tests/a.log", ""), ("environment/a.log", "")];
    let task = load_with(IMAGE, &files).unwrap();
    assert_eq!(task.description, "# Feed the canary");
    assert!(task.files.iter().all(|file| file.name != "tests/a.log"));
    let open: Vec<_> = task.files.iter().filter(|file| file.is_open()).map(|file| &file.name).collect();
    assert_eq!(open, ["environment/a.log"]);
}

#[test]
fn the_ignore_file_follows_gits_rules() {
    let rules = "\u{feff}*.log\r\n!keep.log\r\ncache/\r\n!tests/cache/a\r\n/top\r\n\\#b\r\n";
    let names = ["tests/#b", "tests/a.log", "tests/cache/a", "tests/keep.log", "tests/top", "tests/x/cache", "top"];
    let files: Vec<_> = names.into_iter().map(|name| (name, "")).chain([(".harborignore", rules)]).collect();
    let task = load_with(IMAGE, &files).unwrap();
    let kept: Vec<_> = names.into_iter().filter(|name| task.files.iter().any(|file| file.name == *name)).collect();
    assert_eq!(kept, ["tests/keep.log", "tests/top", "tests/x/cache"]);
}

#[test]
fn host_variables_and_root_are_needs() {
    let manifest = format!("{IMAGE}env = {{A = '${{B:-c}}', D = 'x${{E}}'}}");
    let task = load_with(&manifest, &[(TEST_SCRIPT, "apt-get update && apt-get install -y jq\n")]).unwrap();
    assert_eq!(task.needs().into_iter().map(|(grant, _)| grant).collect::<Vec<_>>(), [Grant::Env, Grant::Root]);
    assert_eq!(task.environment.env["D"], "x${E}");
    assert_eq!(task.environment.forwarded[0].default.as_deref(), Some("c"));
    assert!(load_with(IMAGE, &[(TEST_SCRIPT, "# no apt install here\n")]).unwrap().needs().is_empty());
}

#[test]
fn a_compose_file_with_only_main_gives_an_ordinary_task() {
    let compose = "services:\n  main:\n    build: {context: '${CONTEXT_DIR}'}\n    image: ${MAIN_IMAGE_NAME}\n    \
                   environment: {A: 1}\n    shm_size: 8g\n    volumes: ['${HOST_AGENT_LOGS_PATH}:${ENV_AGENT_LOGS_PATH}']\n    \
                   deploy: {resources: {reservations: {devices: [{count: 1, capabilities: [gpu]}]}}}";
    let task = load_with("", &[(COMPOSE, compose), ("environment/Dockerfile", "FROM a")]).unwrap();
    assert_eq!((&task.environment.gpus, &*task.environment.env["A"]), (&Some(Gpus::Count(1)), "1"));
    assert!(task.needs().is_empty() && task.harbor().unwrap().services[0].volumes.is_empty());
}

#[test]
fn a_services_variable_of_the_hosts_needs_the_grant_and_never_reaches_the_agent() {
    let compose = "services: {user: {image: a, environment: ['ANTHROPIC_API_KEY=${ANTHROPIC_API_KEY}']}}";
    let task = load_with(IMAGE, &[(COMPOSE, compose)]).unwrap();
    assert_eq!(task.needs(), [(Grant::Env, "for your $ANTHROPIC_API_KEY".into())]);
    assert!(task.environment.forwarded.is_empty());
}

#[test]
fn a_repository_in_the_environment_leaves_the_hash_as_it_was() {
    let [with, without] =
        [&[("environment/app/.git/HEAD", "ref")][..], &[]].map(|files| load_with(IMAGE, files).unwrap());
    assert_eq!(with.harbor().unwrap().unlisted.files[0].name, "environment/app/.git/HEAD");
    assert_eq!(with.hash, without.hash);
}

#[test]
fn what_cannot_run_is_refused_by_name() {
    for (more, file, words) in [
        ("", (COMPOSE, "services:\n  main:\n    privileged: true"), ":3: services.main.privileged"),
        ("", (COMPOSE, "services: {db: {image: a, ports: ['80:80']}}"), "published ports"),
        ("", (COMPOSE, "services: {main: {network_mode: host}}"), "network_mode"),
        ("", (COMPOSE, "services: {main: {volumes: ['/var/run:/a']}}"), "host mount"),
        ("", (COMPOSE, "services: {db: {image: a, volumes: ['../tests:/a']}}"), "host mount"),
        ("", (COMPOSE, "services: {main: {volumes: ['shared:/logs']}}"), "reward"),
        ("", (COMPOSE, "services: {db: {build: ../solution}}"), "outside environment/"),
        ("", (COMPOSE, "services: {db: {image: a, extends: b}}"), "services.db.extends"),
        ("", (COMPOSE, "services: {main: {depends_on: [db]}}"), "no service"),
        ("", (COMPOSE, "services: {main: {depends_on: [db]}, db: {image: a, depends_on: [main]}}"), "circle"),
        ("", (COMPOSE, "services: {main: {environment: [ANTHROPIC_API_KEY]}}"), "billed"),
        ("", (COMPOSE, "services: {}\nvolumes: {a: {driver_opts: {device: /}}}"), "volumes.a.driver_opts"),
        ("[[steps]]\nname = 'one'", ("a", ""), "steps/one/instruction.md"),
        ("[[steps]]\nname = '../one'", ("a", ""), "steps.name"),
        ("mcp_servers = [{name = 'a', url = 'http://a/${TOKEN}'}]", ("a", ""), "names a variable"),
        ("os = 'windows'", ("a", ""), "environment.os"),
        ("", (TEST_SCRIPT, "#!/bin/sh\r\n"), "Windows line ends"),
        ("", (TEST_SCRIPT, "exit 0\r\n"), "Windows line ends"),
        ("", (SOLVE_SCRIPT, "\u{feff}#!/bin/sh\n"), "byte order mark"),
        ("", (".harborignore", "a\n[b\n"), ".harborignore:2"),
        ("memory = '1G'\nmemory_mb = 5000", ("a", ""), "differ"),
        ("allowed_hosts = ['a.test']", ("a", ""), "allowlist"),
        ("[agent]\nnetwork_mode = 'no-network'", ("a", ""), "more network"),
        ("env = {A = '${CLAUDE_CODE_OAUTH_TOKEN}'}", ("a", ""), "billed"),
        ("cpus = [", ("a", ""), "task.toml:3"),
    ] {
        let error = load_with(&format!("{IMAGE}{more}"), &[file]).unwrap_err();
        assert!(error.cause().contains(words), "{error}");
    }
}
