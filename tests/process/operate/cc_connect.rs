//! `setup cc-connect`.

use serde_json::json;
use toml_edit::{DocumentMut, Item};

use super::exits;
use crate::support::Station;

const CONFIG: &str = ".cc-connect/config.toml";

fn project(name: &str, options: &str) -> String {
    format!(
        "# mine\n[[projects]]\nname = \"{name}\"\n[projects.agent]\ntype = \"claudecode\"\n{options}\n[[projects.platforms]]\ntype = \"qq\"\n\n"
    )
}

fn options(station: &Station, at: usize) -> Item {
    station.read(CONFIG).parse::<DocumentMut>().unwrap()["projects"][at]["agent"]["options"].clone()
}

#[test]
fn the_master_is_merged_into_options_however_they_are_written() {
    for written in [
        "",
        "options = { work_dir = 'C:\\work', env = { A = \"b\" } }\n",
        "options.work_dir = 'C:\\work'\n",
        "[projects.agent.options]\nwork_dir = 'C:\\work'\nallowed_tools = [\n  \"Read\" # safe\n]\nappend_system_prompt = '''\n说中文 \\n'''\n[projects.agent.options.env]\nWAYSTATION_ROLE = \"worker\"\n",
    ] {
        let station = Station::new("one", json!({}));
        let before = project("p", written) + &project("other", "");
        station.write(CONFIG, &before);
        assert!(
            exits(&station, 0, "setup cc-connect --yes --project p").contains("daemon restart")
        );
        let after = station.read(CONFIG);
        let options = options(&station, 0);
        let tools = options["allowed_tools"].to_string();
        let prompt = options["append_system_prompt"].as_str().unwrap();
        assert!(
            tools.contains("mcp__waystation__ws_dispatch_claim") && !tools.contains("approve"),
            "{tools}"
        );
        assert!(
            prompt.contains(station.cli(&["master-prompt"]).trim())
                && after.ends_with(&project("other", "")),
            "{after}"
        );
        assert_eq!(prompt.starts_with("说中文 \\n\n"), written.contains("说中文"));
        assert_eq!(options["env"]["WAYSTATION_ROLE"].as_str(), Some("master"));
        assert!(
            exits(&station, 0, "setup cc-connect").contains("already"),
            "the master is known by its role"
        );

        station.write(CONFIG, format!("# later\n{after}").replace("\"p\"", "\"later\""));
        exits(&station, 0, "uninstall");
        let meaning = |text: &str| {
            text.replace(['\'', '"', ' ', '\n'], "").replace("#later", "").replace("=later", "=p")
        };
        assert_eq!(meaning(&station.read(CONFIG)), meaning(&before));
    }
}

#[test]
fn only_a_sync_replaces_the_marked_prompt_and_it_stays_text() {
    let station = Station::new("one", json!({}));
    station.write(
        CONFIG,
        project("p", "options.append_system_prompt = \"mine\"\n").replace('\n', "\r\n"),
    );
    exits(&station, 0, "setup cc-connect");
    let first = station.read(CONFIG);
    let own = "Use C:\\users\\新 and ''' and \"\"\" \\";
    station.write(".waystation/master-prompt.md", format!("\u{feff}{own}\r\n"));
    exits(&station, 0, "setup cc-connect");
    exits(&station, 0, "setup cc-connect --sync-prompt --dry-run");
    assert_eq!(station.read(CONFIG), first);
    exits(&station, 0, "setup cc-connect --sync-prompt");
    let prompt = options(&station, 0)["append_system_prompt"].as_str().unwrap().replace('\r', "");
    assert_eq!(
        prompt,
        format!(
            "mine\n\n<!-- waystation-master-prompt -->\n{own}\n<!-- /waystation-master-prompt -->"
        )
    );
}

#[test]
fn a_file_with_mixed_line_ends_gets_its_bytes_back() {
    let station = Station::new("one", json!({}));
    let before = project("p", "").replacen('\n', "\r\n", 2).trim_end().to_owned();
    station.write(CONFIG, &before);
    exits(&station, 0, "setup cc-connect");
    exits(&station, 0, "uninstall");
    assert_eq!(station.read(CONFIG), before);
}

#[test]
fn what_cannot_be_decided_or_read_changes_nothing() {
    let station = Station::new("one", json!({}));
    assert!(exits(&station, 1, "setup cc-connect").contains("not there"));
    for (config, flags, code, told) in [
        (project("a", "") + &project("b", ""), "--yes", 2, "--project: \"a\", \"b\""),
        (project("a", ""), "--project=b", 1, "use one of \"a\""),
        (project("a", "").replace("claudecode", "codex"), "--yes", 1, "claudecode"),
        (project("a", "options.work_dir = \"C:\\work\""), "--yes", 1, "line 6"),
        (
            project("a", "options.allowed_tools = \"Read\""),
            "--yes",
            1,
            "allowed_tools is not a list",
        ),
    ] {
        station.write(CONFIG, &config);
        let output = exits(&station, code, &format!("setup cc-connect {flags}"));
        assert!(output.contains(told), "{output}");
        assert_eq!(station.read(CONFIG), config);
    }
}

#[test]
fn the_config_is_found_where_cc_connect_looks() {
    let station = Station::new("one", json!({}));
    let set_up = |line: &str, path: &str| {
        station.write(path, project("p", ""));
        exits(&station, 0, line);
        assert!(station.read(path).contains("Bash(git merge:*)"), "{path}");
    };
    station.write("config.toml", "title = 'of another program'");
    set_up("setup cc-connect --yes", CONFIG);
    station.write(
        ".cc-connect/daemon.json",
        json!({"work_dir": station.home().join("bot")}).to_string(),
    );
    set_up("setup cc-connect --yes", "bot/config.toml");
    set_up("setup cc-connect --yes", "config.toml");
    set_up("setup cc-connect --yes --config other.toml", "other.toml");
    exits(&station, 0, "uninstall");
    assert_eq!(station.read("bot/config.toml"), project("p", ""));
}

#[test]
#[cfg(target_os = "linux")]
fn a_core_that_a_services_session_starts_leaves_the_service() {
    for (systemd_run, is_in_scope) in [
        ("while [ \"$1\" != -- ]; do shift; done; shift; echo moved >~/scope; exec \"$@\"", true),
        ("exit 1", false),
    ] {
        let station = Station::new("one", json!({}));
        station.script("systemd-run", systemd_run);
        let mut command = station.command();
        command.env("PATH", station.bin()).env("INVOCATION_ID", "1").arg("status");
        assert!(command.output().unwrap().status.success() && station.has_core());
        assert_eq!(station.home().join("scope").exists(), is_in_scope);
    }
}
