//! The keys that guard something, and the safe value of each.
//!
//! Someone who writes such a key wants less than its default allows. If the value cannot be read,
//! or the key is misspelt, the default would do just what they meant to prevent, so the key takes
//! its safe value instead. The gates, `consent` and `maxReplyChain` are not listed, because their
//! defaults are their safe values.

use std::net::Ipv4Addr;

use super::{Config, LONGEST_SPAN, reader::Problem};

struct Guard {
    /// A key, or a section for all of its keys.
    key: &'static str,
    /// What the safe value does, in words for the user.
    effect: &'static str,
    set_safe_value: fn(&mut Config),
}

const GUARDS: [Guard; 11] = [
    Guard {
        key: "listen",
        effect: "the station listens only on 127.0.0.1",
        set_safe_value: |config| config.startup.listen = Ipv4Addr::LOCALHOST.into(),
    },
    Guard {
        key: "discovery",
        effect: "nothing is broadcast",
        set_safe_value: |config| config.discovery = false,
    },
    Guard {
        key: "acceptStrangers",
        effect: "strangers get no answer",
        set_safe_value: |config| config.accept_strangers = false,
    },
    Guard {
        key: "directMail",
        effect: "direct mail is off",
        set_safe_value: |config| config.direct_mail = false,
    },
    Guard {
        key: "fileQuotaMB",
        effect: "no files are accepted",
        set_safe_value: |config| config.file_quota_bytes = 0,
    },
    Guard {
        key: "messageTtlMs",
        effect: "mail waits for a year",
        set_safe_value: |config| config.message_ttl = LONGEST_SPAN,
    },
    Guard {
        key: "dispatch.persist",
        effect: "a new dispatch group is kept only in memory",
        set_safe_value: |config| config.startup.persist_dispatch = false,
    },
    Guard {
        key: "dispatch.launchers",
        effect: "no worker is spawned",
        set_safe_value: |config| {
            for launcher in config.dispatch.launchers.values_mut() {
                *launcher = Err("dispatch.launchers in config.json cannot be read".into());
            }
        },
    },
    Guard {
        key: "retention",
        effect: "retention deletes nothing",
        set_safe_value: |config| config.retention.dry_run = true,
    },
    Guard {
        key: "memory.enabled",
        effect: "working memory is off",
        set_safe_value: |config| config.memory.enabled = false,
    },
    Guard {
        key: "memory.sync",
        effect: "the memory stays on this machine",
        set_safe_value: |config| config.memory.sync = false,
    },
];

/// Whether `key` is `section`, or one of its keys.
fn is_within(key: &str, section: &str) -> bool {
    key.strip_prefix(section).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Whether `key` guards something. A blank value of such a key is an error, because it may come
/// from a template whose variable was not set.
pub(super) fn is_guard(key: &str) -> bool {
    GUARDS.iter().any(|guard| is_within(key, guard.key))
}

/// Gives each guard that `problem` leaves in doubt its safe value. Returns the problem's text, with
/// the effects of those values.
pub(super) fn apply_safe_values(config: &mut Config, problem: Problem) -> String {
    let is_in_doubt = |guard: &&Guard| {
        problem.keys.iter().any(|key| is_within(key, guard.key) || is_within(guard.key, key))
    };

    let mut effects = Vec::new();
    for guard in GUARDS.iter().filter(is_in_doubt) {
        (guard.set_safe_value)(config);
        effects.push(guard.effect);
    }

    if effects.is_empty() {
        return problem.text;
    }
    format!("{} (until that is corrected, {})", problem.text, effects.join(" and "))
}
