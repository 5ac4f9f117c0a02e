//! `cargo bench -p launchwatch-model`: how fast launcher output is read. Each figure is the best
//! of many runs on one core, on simulated output.

use std::hint::black_box;
use std::time::{Duration, Instant};

use launchwatch_model::excerpt::StackMessages;
use launchwatch_model::explain::{Catalogue, Ending};

const FAILED: Ending = Ending { exit_code: Some(1), timed_out: false };
const PIPE_BYTES: usize = 64 * 1024;

const STREAMS: [(&str, &str); 5] = [
    ("log lines", "Step 1200: time = 0.125000, residual = 1.2e-07, iterations 14, wall 12.3 s\n"),
    ("labelled lines", "12: [2026-04-18 16:57:03] INFO solver converged after 14 iterations\n"),
    ("two-byte lines", "y\n"),
    ("imitations", "[n11:20417] Step 1200: time = 0.125000, residual = 1.2e-07, iterations 14\n"),
    ("stack messages", "[1790000000.1] [n11:20417:0]  sock.c:325  UCX  ERROR connect() failed\n"),
];

fn best_of(runs: usize, mut work: impl FnMut()) -> Duration {
    let timed = |_| {
        let start = Instant::now();
        work();
        start.elapsed()
    };
    (0..runs).map(timed).min().unwrap_or_default()
}

fn main() {
    let catalogue = Catalogue::builtin();
    let first = best_of(1, || drop(catalogue.explain("srun: error: n11: task 0: Killed", FAILED)));
    println!("first verdict in a process: {first:.1?}");

    let examples: Vec<&str> = catalogue.signatures().map(|it| it.example.as_str()).collect();
    let reports: Vec<String> = examples.chunks_exact(8).map(|it| it.join("\n")).collect();
    let all = best_of(500, || {
        reports.iter().for_each(|it| drop(black_box(catalogue.explain(it, FAILED))))
    });
    let bytes = reports.concat().len() / reports.len();
    println!("verdict on {bytes} bytes of stack messages: {:.1?}", all / reports.len() as u32);

    for (name, line) in STREAMS {
        let megabyte = line.repeat(1_000_000 / line.len());
        let mut filter = StackMessages::default();
        let filtering =
            best_of(100, || megabyte.as_bytes().chunks(PIPE_BYTES).for_each(|it| filter.push(it)));
        let explaining = best_of(20, || drop(black_box(catalogue.explain(&megabyte, FAILED))));
        let [filter, explain] = [filtering, explaining].map(|time| 1.0 / time.as_secs_f64());
        println!("{name}: filter {filter:.0} MB/s, explain {explain:.0} MB/s");
    }
}
