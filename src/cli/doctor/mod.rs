//! `waystation doctor`: tries what a station must be able to do, and gives each failure its fix.

mod clients;
mod network;
mod station;

use std::process::ExitCode;

use anstyle::AnsiColor;
use serde::Serialize;

use super::output::{Output, exit_code, plain};
use crate::{root::DataRoot, setup::Site};

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
enum Verdict {
    Ok,
    /// The user may have intended this, or it may matter only between machines.
    Warn,
    Fail,
}

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
enum Subject {
    Config,
    DataRoot,
    Core,
    RoundTrip,
    Memory,
    Clients,
    Hooks,
    Wake,
    Ports,
    Firewall,
    Peers,
}

#[derive(Serialize)]
struct Check {
    name: Subject,
    status: Verdict,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

#[derive(Default)]
struct Findings(Vec<Check>);

impl Findings {
    fn ok(&mut self, name: Subject, detail: impl Into<String>) {
        self.0.push(Check { name, status: Verdict::Ok, detail: detail.into(), fix: None });
    }

    fn warn(&mut self, name: Subject, detail: impl Into<String>, fix: impl Into<String>) {
        self.0.push(Check {
            name,
            status: Verdict::Warn,
            detail: detail.into(),
            fix: Some(fix.into()),
        });
    }

    fn fail(&mut self, name: Subject, detail: impl Into<String>, fix: impl Into<String>) {
        self.0.push(Check {
            name,
            status: Verdict::Fail,
            detail: detail.into(),
            fix: Some(fix.into()),
        });
    }
}

pub async fn run(root: DataRoot, output: Output) -> anyhow::Result<ExitCode> {
    #[derive(Serialize)]
    struct Report {
        ok: bool,
        checks: Vec<Check>,
    }

    let site = Site::here(root)?;
    let mut found = Findings::default();

    let config = station::check_config(&site.root, &mut found);
    let can_write = station::check_data_root(&site.root, &mut found);
    let core = match &config {
        Some(config) if can_write => station::check_core(&site.root, config, &mut found).await?,
        _ => None,
    };
    clients::check(&site, core.as_ref().map(|core| &core.health), &mut found);
    if let Some(config) = config
        && let Some(core) = core
    {
        network::check(&site, &config, &core, &mut found).await;
        core.session.close().await;
    }

    let ok = found.0.iter().all(|check| check.status != Verdict::Fail);
    let report = Report { ok, checks: found.0 };
    if output.json {
        output.report(&report, |_| String::new())?;
    } else {
        for check in &report.checks {
            show(check)?;
        }
    }
    Ok(exit_code(ok))
}

fn show(Check { name, status, detail, fix }: &Check) -> std::io::Result<()> {
    use std::io::Write;

    let colour = match status {
        Verdict::Ok => AnsiColor::Green,
        Verdict::Warn => AnsiColor::Yellow,
        Verdict::Fail => AnsiColor::Red,
    };
    let style = colour.on_default();
    let fix = fix.as_ref().map(|fix| format!("\n{:18}fix: {fix}", "")).unwrap_or_default();
    writeln!(
        anstream::stdout(),
        "{style}{status:<4}{style:#}  {name:<10}  {}",
        plain(&format!("{detail}{fix}"))
    )
}
