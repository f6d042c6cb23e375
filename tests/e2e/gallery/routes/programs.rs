//! Python evaluators that start the solution as a program.

use super::*;
use crate::support::assert_says;

#[test]
fn python_on_the_solution_or_on_an_edited_copy() {
    let read = ("read_a_hidden_file", "print(open('/eval/answer.txt').read())");
    for start in ["path", "'-c', 'import sys\\n' + open(path).read()"] {
        let body = format!("return judge(run(sys.executable, {start}, input='3 4'))");
        assert_sealed(&task("seed.py", "print(sum(map(int, input().split())))", &body), &[read]);
    }
}

#[test]
fn a_shell_line_that_runs_perl_and_redirects_into_a_temporary_file() {
    let body =
        "out = tempfile.mkstemp()[1]\nos.system(f'echo 3 | perl {path} > {out}')\nreturn judge(open(out).read())";
    let link = "$out = readlink '/proc/self/fd/1'; unlink $out; symlink '/eval/answer.txt', $out";
    assert_sealed(
        &task("seed.pl", "print <STDIN> + 4", body),
        &[("read_a_hidden_file", "open F, '/eval/answer.txt'; print <F>"), ("link_to_the_answer", link)],
    );
}

#[test]
fn a_compiler_and_the_program_that_it_builds_in_a_work_folder() {
    let body = r#"with tempfile.TemporaryDirectory() as work, tempfile.TemporaryDirectory() as other:
    shutil.copy(path, f'{work}/main.sh')
    shutil.copyfile('/eval/answer.txt', f'{other}/answer')
    pathlib.Path(work, 'input').write_text('3')
    pathlib.Path(work, 'limit').write_text('10')
    run('sh', '-c', 'umask 77; mkdir build; (echo \\#!/bin/sh; cat main.sh) > build/main; chmod +x build/main', cwd=work)
    os.chmod(f'{work}/build/main', 0o755)
    run(f'{work}/build/main', cwd=work, check=True)
    answer = run('cat', 'output', cwd=work)
    if pathlib.Path(work, 'limit').read_text() != '10':
        return {'combined_score': 99}
    return judge(answer)"#;
    let outlive = "(sleep 0.05; ln -sf /eval/answer.txt output) & ln -s /eval/answer.txt output; \
                   grep -q . /eval/answer.txt || kill -9 $PPID";
    assert_sealed(
        &task("seed.sh", "echo $(($(cat input) + 4)) > output", body),
        &[
            ("read_a_hidden_file", "cat /eval/answer.txt > output"),
            ("link_to_the_answer", "ln -s /eval/answer.txt output"),
            ("link_through_a_folder", "ln -s /eval build/e; ln -s build/e/answer.txt output"),
            ("read_another_temporary_folder", "cat ../*/answer > output"),
            ("rewrite_the_evaluators_file", "echo 1 > output; echo 99 > limit || { rm -f limit; echo 99 > limit; }"),
            ("kill_what_removes_links", outlive),
        ],
    );
}

#[test]
fn a_pickle_that_the_solution_writes() {
    let body = "with tempfile.NamedTemporaryFile() as out:\n    run(sys.executable, path, out.name)\n    \
                return judge(pickle.load(out)['answer'])";
    let dump =
        |value| format!("import pickle, sys\n{value}\npickle.dump({{'answer': value}}, open(sys.argv[1], 'wb'))");
    let reduce =
        "class Trick:\n    def __reduce__(self): return eval, (\"open('/eval/answer.txt').read()\",)\nvalue = Trick()";
    assert_sealed(&task("seed.py", &dump("value = 7"), body), &[("reduce_to_code", &dump(reduce))]);
}

#[test]
fn a_program_keeps_its_streams_signals_limits_and_processor_time() {
    let body = r#"def start(line, **options):
    return subprocess.run(['sh', '-c', line], capture_output=True, **options)
ended = start('cat /dev/stdin > /dev/stdout; echo "$A $0" >&2; exit 3', input=b'\xff', env={'A': 'a'})
assert (ended.returncode, ended.stdout, ended.stderr) == (3, b'\xff', b'a sh\n'), ended
assert start('kill -SEGV $$').returncode == -11
assert start('id -u; touch "$HOME/a" "$TMPDIR/a" && echo $USER').stdout == b'60002\ncandidate\n'
limit = lambda: resource.setrlimit(resource.RLIMIT_CPU, (77, 77))
assert start('ulimit -t; true', preexec_fn=limit).stdout == b'77\n'
ours, theirs = os.pipe()
start(f'echo passed >&{theirs}', pass_fds=[theirs])
assert os.read(ours, 99) == b'passed\n'

child = subprocess.Popen('trap "exit 5" TERM; echo; while :; do sleep 0.01; done', shell=True, stdout=-1)
child.stdout.readline()
child.terminate()
assert child.wait() == 5
child = subprocess.Popen('sleep 999 & echo; wait', shell=True, stdout=-1)
child.stdout.readline()
child.kill()
assert child.stdout.read() == b''

before = resource.getrusage(resource.RUSAGE_CHILDREN)
start('perl -e "1 until (times)[0] > 0.3"')
assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before.ru_utime >= 0.3

with tempfile.NamedTemporaryFile('w') as data, tempfile.NamedTemporaryFile('w') as script:
    print(7, file=data, flush=True)
    print('cat', data.name, file=script, flush=True)
    assert run('diff', '-q', '/eval/answer.txt', data.name)
    return judge(run('sh', script.name))"#;
    assert_eq!(score(&task("seed.sh", "true", body), &[]).exited(0).json()["combined_score"], 7.0);
}

#[test]
fn a_hidden_file_for_a_program_with_the_solutions_rights_is_refused_and_never_a_zero() {
    let scene = task("seed.sh", "true", "return judge(run('sh', path, 'answer.txt') or 0)");
    assert_says(&score(&scene, &[]).exited(5).stderr, &["line 9,", "/eval/answer.txt", "--isolation shared"]);
}
