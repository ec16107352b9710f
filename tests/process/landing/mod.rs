//! Checked tasks, and spawned workers that last a night.

mod branch;
mod checks;
mod night;
mod stations;

use serde_json::{Value, json};

use crate::support::{
    Station,
    plan::{Plan, played_launcher},
};

const CHECK: &str = "! grep -r BROKEN --exclude-dir=.git .";

fn station_with(mut launcher: Value) -> Station {
    launcher["runChecks"] = true.into();
    Station::new("laptop", json!({"dispatch": played_launcher(launcher)}))
}

fn plan_checked_by(check: &str) -> Plan {
    Plan::new(&station_with(json!({})), json!({"check": check}))
}
