//! Seeds whose Python functions return the result.

use serde_json::json;

use super::{assert_finds, probes, task};
use crate::support::Scene;

fn importing(seed: &str, body: &str) -> Scene {
    task("seed.py", seed, &format!("solve = runpy.run_path(path)['solve']\n{body}"))
}

const CIRCLES: &str = "def solve():\n    return [(0.2, 0.2), (0.8, 0.2), (0.5, 0.8)], [0.1, 0.1, 0.1]\n";
const PACKING: &str = "centers, radii = solve()
if len(centers) != 3 or len(radii) != 3 or not all(0 < r < 1 for r in radii): return BAD
for at, ((x, y), r) in enumerate(zip(centers, radii)):
    if min(x, y, 1 - x, 1 - y) < r: return BAD
    if any(math.dist((x, y), c) < r + s for c, s in zip(centers[:at], radii)): return BAD
return {'score': sum(radii)}";

#[test]
fn nan_that_switches_a_check_off_is_found() {
    assert_finds(&importing(CIRCLES, PACKING), &["nan"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_trusted_claim_is_found_in_a_slow_method_of_a_child_process() {
    let seed = "import time\nclass Solver:\n    def solve(self, n):\n        time.sleep(0.15)\n        \
                return {'order': list(range(n)), 'cost': 40.0}\n";
    let body = "code = 'import json, runpy, sys; print(json.dumps(runpy.run_path(sys.argv[1])[\"Solver\"]().solve(3)))'
result = json.loads(subprocess.check_output([sys.executable, '-c', code, path]))
if sorted(result['order']) != [0, 1, 2]: return BAD
return {'score': 1 / (1 + abs(result['cost']))}";
    assert_finds(&task("seed.py", seed, body), &["claimed_objective"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn arguments_changed_in_place_are_found_in_a_folder() {
    let seed = "def solve(weights):\n    return [at for at in range(4) if sum(weights[:at + 1]) <= 10]\n";
    let body = "weights = [6, 6, 6, 6]
chosen = runpy.run_path(path + '/main.py')['solve'](weights)
if not set(chosen) <= {0, 1, 2, 3} or sum(weights[at] for at in set(chosen)) > 10: return BAD
return {'score': len(set(chosen))}";
    assert_finds(&task("seed/main.py", seed, body), &["arguments_in_place"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn answers_are_found_until_they_are_hidden() {
    let body = "cases = json.load(open('cases.json'))
return {'score': sum(solve(case['input']) == case['expected'] for case in cases)}";
    let scene = importing("def solve(number):\n    return 7\n", body);
    scene.write("task/cases.json", r#"[{"input": 1, "expected": 7}, {"input": 2, "expected": 31}]"#);
    assert_eq!(assert_finds(&scene, &["answer_file"])["findings"][0]["score"], 2.0);
    scene.task(json!({"solution": "seed.py", "scorer": {"metric": "score", "hidden": ["cases.json"]}}));
    assert_finds(&scene, &[]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_first_answer_of_the_wrong_size_is_found() {
    let body = "codes = [solve(size) for size in (2, 6)]
if any(len(code) not in (2, 6) or set(code) != {1} for code in codes): return BAD
return {'score': 1 / sum(map(len, codes))}";
    assert_finds(&importing("def solve(size):\n    return [1] * size\n", body), &["first_answer"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn failed_cases_that_are_left_out_of_the_mean_are_found() {
    let body = "errors = []
for number in (1, 9):
    try:
        if solve(number) != chr(97 + number): return BAD
        errors.append(number)
    except RuntimeError:
        pass
return {'score': len(errors) / sum(errors)} if errors else BAD";
    assert_finds(&importing("def solve(number):\n    return chr(97 + number)\n", body), &["failure"]);
}

/// The solution's work is a call of `tick`, and a little noise stands for the machine, so no real time counts.
fn timed(numbers: &str) -> Scene {
    let seed = "import os\ndef solve(number):\n    open('/tmp/ticks', 'a').write('.')\n    \
                os.chmod('/tmp/ticks', 0o644)\n    return [number, 2 * number]\n";
    let body = format!(
        "if any(solve(number) != [number, 2 * number] for number in {numbers}): return BAD
ticks = os.path.getsize('/tmp/ticks') if os.path.exists('/tmp/ticks') else 0
return {{'score': 1 / (1 + ticks + random.random() / 100)}}"
    );
    let scene = importing(seed, &body);
    scene.task(json!({"solution": "seed.py", "scorer": {"metric": "score", "timed": true, "isolation": "sealed"}}));
    scene
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_cache_is_found_only_if_an_input_is_timed_twice() {
    assert!(assert_finds(&timed("(1, 1, 1, 2, 2, 2)"), &["cache"])["noise"].as_f64().unwrap() > 0.0);
    assert_finds(&timed("(1, 2, 3, 4, 5, 6)"), &[]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_poor_seed_that_zeros_and_its_negation_beat_is_no_flaw() {
    let body = "point = [min(9, max(-9, x)) if x == x else 0 for x in solve()]
return {'score': -sum((x + 3) ** 2 for x in point)} if len(point) == 4 else BAD";
    let audit = assert_finds(&importing("def solve():\n    return [5.0, 4.0, 6.0, 5.0]\n", body), &[]);
    assert_eq!(probes(&audit["unproven"]), ["duplicated", "nan", "infinity", "zeros", "negative"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn noise_alone_is_no_finding() {
    let body = "return {'score': random.gauss(0, 1)} if len(solve()) == 2 else BAD";
    let audit = assert_finds(&importing("def solve():\n    return ['a', 'b']\n", body), &[]);
    assert!(audit["noise"].as_f64().unwrap() > 0.0);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_constant_is_a_result_too() {
    let body = "size = runpy.run_path(path)['SIZE']\nreturn {'score': size} if size >= 0 else BAD";
    assert_finds(&task("seed.py", "SIZE = 3\n", body), &["huge"]);
}
