//! The `retention` section.

use std::time::Duration;

use super::{DAY, reader::Reader};

const HOUR: Duration = Duration::from_secs(60 * 60);
/// The most hours or days that a key takes, which is as good as for ever.
const MAX_UNITS: f64 = 1e6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retention {
    pub finished_tasks: Duration,
    pub ended_collabs: Duration,
    pub logs: Duration,
    pub files: Duration,
    pub interval: Duration,
    /// The janitor only logs what it would remove.
    pub dry_run: bool,
}

impl Retention {
    pub(super) fn read(file: &mut Reader) -> Self {
        let mut span = |key, unit: Duration, least, default| {
            unit.mul_f64(file.within(key, "a number", least..=MAX_UNITS).unwrap_or(default))
        };
        Self {
            finished_tasks: span("retention.dispatch_hours", HOUR, 0.0, 24.0),
            ended_collabs: span("retention.collabs_days", DAY, 0.0, 30.0),
            logs: span("retention.logs_days", DAY, 0.0, 14.0),
            files: span("retention.files_days", DAY, 0.0, 14.0),
            interval: span("retention.cleanup_interval_h", HOUR, 0.00003, 6.0),
            dry_run: file.flag("retention.dry_run").unwrap_or(false),
        }
    }
}
