//! How long a question takes to be on a page that is open in Chromium on a paired station.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use super::{
    Build, Samples,
    support::{Viewer, client::isolated, pair_stations},
};

const ASKS: usize = 60;

pub fn measure(station: Build) {
    let [desk, laptop] = ["desk", "laptop"].map(station);
    let ann = desk.claude("ann");
    pair_stations(&desk, &laptop);
    let viewer = Viewer::start(&laptop);

    let program = |name| which::which(name).unwrap_or_else(|_| panic!("this needs {name}"));
    let mut browser = isolated(&program("node"), laptop.home());
    browser
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/send/asks.mjs"))
        .arg(viewer.url());
    browser.env(
        "PLAYWRIGHT",
        std::env::var_os("PLAYWRIGHT").expect("PLAYWRIGHT names playwright-core"),
    );
    browser.env("CHROMIUM", program("chromium"));
    let mut browser = browser.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut shown = BufReader::new(browser.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(shown.next().as_deref(), Some("open"));

    let mut samples = Samples::default();
    for number in 0..ASKS {
        // The asks fall evenly over the second between two polls of the page.
        std::thread::sleep(Duration::from_secs(1) * number as u32 / ASKS as u32);
        let began = Instant::now();
        let id = ann.write_to("user", "May I go on?")["askId"].take();
        assert!(shown.any(|line| id == line));
        samples.0.push(began.elapsed());
        desk.cli(&["answer", id.as_str().unwrap(), "Yes"]);
    }
    drop(browser.stdin.take());
    browser.wait().unwrap();
    let (median, slowest) = (samples.percentile_ms(50), samples.percentile_ms(99));
    println!(
        "\nan ask on the paired station's page: p50 {median:.0} ms, slowest {slowest:.0} ms of {ASKS}"
    );
}
