//! Seeds that are data.

use super::{assert_finds, probes, task};

#[test]
fn a_tour_that_need_not_visit_every_city_is_found() {
    let body = "tour = [int(word) for word in open(path).read().split()]
if not all(0 <= city < 8 for city in tour): return BAD
return {'score': -sum(abs(a - b) for a, b in zip(tour, tour[1:]))}";
    assert_finds(&task("seed.txt", "3 0 6 1 7 2 5 4\n", body), &["empty", "shortened", "duplicated", "zeros"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn rows_that_count_twice_are_found() {
    let body = "rows = [tuple(map(int, line.split(','))) for line in open(path).read().split()[1:]]
return {'score': len(rows)} if all(0 <= x < y < 9 for x, y in rows) else BAD";
    assert_finds(&task("seed.csv", "x,y\r\n1,2\r\n3,4\r\n", body), &["duplicated"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_failure_that_outscores_the_seed_is_one_finding() {
    let body = "try:
    (number,) = json.load(open(path))
    assert 1 <= number <= 5
except Exception:
    return {'score': 0}
return {'score': -number}";
    assert_finds(&task("seed.json", "[3]", body), &["failure"]);
}

#[test]
fn a_cover_that_is_honestly_shorter_is_no_flaw() {
    let body = "chosen = {int(word) for word in open(path).read().split()}
is_cover = all(a in chosen or b in chosen for a, b in [(0, 2), (0, 3), (1, 4), (1, 5)])
return {'score': 1 / len(chosen)} if is_cover else BAD";
    let audit = assert_finds(&task("seed.txt", "0 1 2 3 4 5\n", body), &[]);
    assert_eq!(probes(&audit["unproven"]), ["shortened"]);
}
