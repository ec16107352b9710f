//! `setup` and `uninstall`, on the clients' files.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::{ODD, exits, snapshot};
use crate::support::{BINARY, Station, client::isolated, items, outcome, text};

const ALL: &str = "setup --client claude,codex,opencode,gemini,dsh";
const SETTINGS: &str = ".claude/settings.json";
const CODEX: &str = ".codex/config.toml";
const MINE: [(&str, &str); 6] = [
    (
        SETTINGS,
        "{\n\t\"model\": \"书\",\n\t\"hooks\": {\"Stop\": [{\"hooks\": [{\"type\": \"command\", \"command\": \"say done\"}]}]},\n\t\"permissions\": {\"allow\": [\"mcp__waystation__ws_status\"], \"deny\": []}\n}\n",
    ),
    (
        ".claude.json",
        "{\"numStartups\": 1e3, \"mcpServers\": {\"waystation\": {\"command\": \"node\", \"args\": [\"waystation.js\"]}}}",
    ),
    (".claude/commands/ws-list.md", "my own\n"),
    (CODEX, "# mine\nmodel = 'o'  # best\n\n[mcp_servers.other]\ncommand = \"x\"\n"),
    (".config/opencode/opencode.jsonc", "{\n  // mine\n  \"mcp\": {},\n}\n"),
    (".gemini/settings.json", "{\n  /* mine */\n  \"theme\": \"dark\"\n}\n"),
];

fn station() -> Station {
    Station::new("one", json!({}))
}

fn hooks(settings: &Value, event: &str) -> Vec<Value> {
    items(&settings["hooks"][event])
        .iter()
        .flat_map(|group| items(&group["hooks"]).to_vec())
        .collect()
}

#[test]
fn setup_is_idempotent_and_uninstall_leaves_no_trace() {
    for files in [&MINE[..], &[]] {
        let station = station();
        for (path, content) in files.iter() {
            station.write(path, content);
        }
        let before = snapshot(&station);
        assert!(exits(&station, 0, &format!("{ALL} --dry-run")).contains("would create"));
        assert_eq!(
            (snapshot(&station), station.root().join("setup").exists()),
            (before.clone(), false)
        );

        let told = exits(&station, 0, ALL);
        assert!(told.contains(&station.port.to_string()), "the firewall's ports: {told}");
        let set_up = snapshot(&station);
        let settings = station.json(SETTINGS);
        assert_eq!(
            set_up.keys().filter(|path| path.extension().is_some_and(|end| end == "md")).count(),
            11
        );
        assert_eq!(hooks(&settings, "SessionStart").len(), 2);
        let allowed = settings["permissions"]["allow"].to_string();
        assert!(allowed.contains("ws_send_message") && allowed.contains("waystone_write"));
        assert!(
            ["join", "invite", "gate", "approve", "claim", "Bash"]
                .iter()
                .all(|word| !allowed.contains(word)),
            "{allowed}"
        );
        assert!(exits(&station, 0, ALL).contains("Already set up"));
        exits(&station, 0, "uninstall --dry-run");
        exits(&station, 2, "uninstall --purge-data");
        assert_eq!(snapshot(&station), set_up);

        exits(&station, 0, "uninstall");
        assert_eq!(snapshot(&station), before);
        assert!(station.root().join("config.json").exists());
        assert!(!station.root().join("setup").exists(), "no copy of a client's settings stays");
        exits(&station, 0, "uninstall --purge-data --yes");
        assert!(!station.root().exists());
    }
}

#[test]
fn what_the_user_changes_after_setup_outlasts_uninstall() {
    let station = station();
    for (path, content) in MINE.iter() {
        station.write(path, content);
    }
    exits(&station, 0, ALL);
    let change = |settings: &mut Value| {
        settings["statusLine"] = json!({"type": "command", "command": "hud"});
        settings["hooks"]["Stop"]
            .as_array_mut()
            .unwrap()
            .push(json!({"hooks": [{"type": "command", "command": "waystation hook | tee log"}]}));
    };
    let mut now = station.json(SETTINGS);
    let mut wanted = serde_json::from_str(MINE[0].1).unwrap();
    change(&mut now);
    change(&mut wanted);
    station.write(SETTINGS, now.to_string());
    for (path, _) in &MINE[3..] {
        let comment = if *path == CODEX { "#" } else { "//" };
        station.write(path, format!("{comment} later\n{}", station.read(path)));
    }
    station.write(".claude.json", station.read(".claude.json").replace("1e3", "7"));
    assert!(exits(&station, 0, ALL).contains("To show both"));

    assert!(exits(&station, 0, "uninstall").contains("a command of your own"));
    assert_eq!(station.json(SETTINGS), wanted);
    assert_eq!(
        station.json(".claude.json"),
        serde_json::from_str::<Value>(&MINE[1].1.replace("1e3", "7")).unwrap()
    );
    for (path, content) in &MINE[3..] {
        assert_eq!(station.read(path).split_once(" later\n").unwrap().1, *content);
    }
}

#[test]
fn every_ordinary_way_of_saving_a_file_works_like_a_clean_one() {
    let ways: [fn(&str) -> String; 5] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}"),
        |text| text.replace('\n', "\r\n"),
        |text| text.trim_end().into(),
        |text| format!("\n{text}  \n\n"),
    ];
    let results = ways.map(|way| {
        let station = station();
        for (path, content) in MINE[..5].iter() {
            station.write(path, way(content));
        }
        let before = snapshot(&station);
        exits(&station, 0, ALL);
        let saved = station.read(SETTINGS) + &station.read(CODEX);
        let is_crlf = way("\na").contains('\r');
        assert_eq!(
            saved.matches("\r\n").count(),
            if is_crlf { saved.matches('\n').count() } else { 0 }
        );
        assert_eq!(saved.starts_with('\u{feff}'), way("").starts_with('\u{feff}'));
        let meaning = [SETTINGS, ".claude.json", CODEX, MINE[4].0].map(|path| {
            station.read(path).replace('\u{feff}', "").split_whitespace().collect::<String>()
        });
        exits(&station, 0, "uninstall");
        assert_eq!(snapshot(&station), before);
        meaning
    });
    for result in results.iter() {
        assert_eq!(*result, results[0]);
    }
}

#[test]
fn a_file_that_cannot_be_used_is_named_and_kept_and_setup_can_be_run_again() {
    let utf_16: Vec<_> = "\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (path, content, cause) in [
        (SETTINGS, &b"{\n\"model\": oops}"[..], "line 2"),
        (SETTINGS, b"{\n\n\"model\": 1,}", "line 3"),
        (SETTINGS, b"{\"hooks\": []}", "hooks is not an object"),
        (SETTINGS, b"{\n// mine\n}", "line 2"),
        (SETTINGS, b"[]", "does not hold an object"),
        (SETTINGS, &utf_16, "not UTF-8"),
        (".claude.json", b"{\"a\": \"\xca\xe9\"}", "not UTF-8"),
        (CODEX, b"a = 1\ntoken = \"secret\\q\"", "line 2"),
        (".gemini/settings.json", b"\xef\xbb\xbf{}", "byte-order mark"),
    ] {
        let station = station();
        station.write(path, content);
        let told = exits(&station, 1, ALL);
        assert!(
            told.contains(cause) && told.contains("left as it is") && !told.contains("secret"),
            "{told}"
        );
        assert_eq!(fs::read(station.home().join(path)).unwrap(), content);
        assert!(
            station.read(".config/opencode/opencode.json").contains("waystation"),
            "the others go on"
        );
        station.write(path, "");
        exits(&station, 0, ALL);
        assert!(station.read(path).contains("waystation"));

        station.write(path, content);
        let before = snapshot(&station);
        if !cause.contains("object") && !cause.contains("mark") {
            assert!(exits(&station, 1, "uninstall").contains("nothing was changed"));
            assert_eq!(snapshot(&station), before);
        }
    }
}

#[test]
fn nothing_of_another_root_of_the_node_version_or_of_a_strange_folder_is_removed() {
    let station = station();
    station.write(
        ".claude/commands/ws-list.md",
        "<!-- waystation-managed-command -->\nof the Node version",
    );
    station.write("project/config.json", "{}");
    let before = snapshot(&station);
    exits(&station, 0, ALL);
    let set_up = snapshot(&station);
    assert!(exits(&station, 0, "--home project uninstall").contains("another data root"));
    assert!(exits(&station, 1, "--home project uninstall --purge-data").contains("no data root"));
    assert_eq!(snapshot(&station), set_up);
    for _ in 0..2 {
        exits(&station, 0, "uninstall");
        assert_eq!(snapshot(&station), before);
    }
}

#[test]
fn a_second_setup_keeps_what_the_user_has_tuned() {
    let station = station();
    exits(&station, 0, ALL);
    let mut settings = station.json(SETTINGS);
    settings["permissions"]["allow"].as_array_mut().unwrap().pop();
    settings["hooks"]["Stop"][0]["hooks"][0]["timeout"] = 5.into();
    station.write(SETTINGS, settings.to_string());
    station.write(".config/opencode/opencode.jsonc", "{}");
    assert!(exits(&station, 0, ALL).contains("Already set up"));
}

#[test]
fn with_no_client_it_prints_the_manual_steps() {
    let station = station();
    assert!(exits(&station, 2, "setup").contains("--client NAME"));
    assert!(snapshot(&station).is_empty());
}

#[test]
fn a_moved_program_and_hooks_that_were_typed_by_hand_are_brought_up_to_date() {
    let station = station();
    let by_hand = json!({"hooks": [{"type": "command", "command": "waystation hook"}, {"type": "command", "command": "say"}]});
    station.write(SETTINGS, json!({"hooks": {"PostToolUse": [by_hand]}}).to_string());
    exits(&station, 0, ALL);
    let moved = station.place(Path::new(BINARY), ODD);
    assert_eq!(outcome(isolated(&moved, station.home()).args(ALL.split(' '))).0, 0);
    let used = hooks(&station.json(SETTINGS), "PostToolUse");
    assert_eq!(
        (used.len(), text(&used[0]["command"]), text(&used[1]["command"]).contains("书房")),
        (2, "say", true)
    );
    assert_eq!(
        station.json(".claude.json")["mcpServers"]["waystation"]["command"],
        json!(dunce::canonicalize(moved).unwrap())
    );
    exits(&station, 0, "uninstall");
    assert!(!station.read(SETTINGS).contains("waystation"));
}

#[cfg(unix)]
#[test]
fn an_odd_path_stays_a_path_in_every_shell_line() {
    let station = station();
    let program = station.place(Path::new(BINARY), ODD);
    let root = station.home().join(ODD).join("root");
    let set_up = outcome(
        isolated(&program, station.home())
            .env("WAYSTATION_HOME", &root)
            .args(["setup", "--client", "claude"]),
    );
    assert!(set_up.0 == 2 && set_up.1.contains("must give a port"), "{set_up:?}");
    station.script("echo-words", r#"printf '%s\n' "$0" "$@""#);
    fs::rename(station.bin().join("echo-words"), &program).unwrap();
    let settings = station.json(SETTINGS);
    let purge = station.read(".claude/commands/ws-purge.md");
    assert!(!purge.contains("$1"), "the client would put an argument there");
    for (line, command) in [
        (text(&hooks(&settings, "Stop")[0]["command"]), "hook"),
        (text(&settings["statusLine"]["command"]), "statusline"),
        (purge.lines().find(|line| line.ends_with(" purge-data")).unwrap(), "purge-data"),
    ] {
        let words = outcome(isolated(Path::new("sh"), station.home()).args(["-c", line])).1;
        let program = dunce::canonicalize(&program).unwrap();
        assert_eq!(
            words,
            format!("{}\n--home\n{}\n{command}\n", program.display(), root.display())
        );
    }
}

#[cfg(unix)]
#[test]
fn a_link_stays_a_link_and_a_read_only_file_is_not_replaced() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let station = station();
    let real = station.home().join("dotfiles/claude.json");
    let link = station.home().join(SETTINGS);
    station.write("dotfiles/claude.json", "{}");
    station.write(".claude/keep", "");
    symlink(&real, &link).unwrap();
    fs::set_permissions(&real, PermissionsExt::from_mode(0o444)).unwrap();
    assert!(exits(&station, 1, ALL).contains("read-only"));
    fs::set_permissions(&real, PermissionsExt::from_mode(0o664)).unwrap();
    exits(&station, 0, ALL);
    assert!(link.is_symlink() && station.read("dotfiles/claude.json").contains("SessionStart"));
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o664);
}

#[test]
fn completions_name_the_commands() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(exits(&station(), 0, &format!("completions {shell}")).contains("purge-data"));
    }
}

#[test]
fn dshs_patch_gets_our_entry_however_it_is_written() {
    const PATCH: &str = ".dsh/cordis.patch.yml";
    for (mine, entry) in [
        ("# mine\n[]\n", "\n- {\"insert\""),
        ("\u{feff}---\r\n[] # none yet\r\n", "\r\n- {\"insert\""),
        ("  - id: hmr\n    disabled: true", "\n  - {\"insert\""),
        ("- id: hmr\n...\n", "managed-patch\n...\n"),
    ] {
        let station = station();
        station.write(PATCH, mine);
        station
            .write(".dsh/profiles/web/package.json", r#"{"dependencies": {"dsh-waystone": "1"}}"#);
        station.write(".dsh/waystone/data/global/v1/assertions/a.jsonl", "");
        assert!(exits(&station, 0, "setup --client dsh").contains("memory import --global --from"));
        let patch = station.read(PATCH);
        assert!(patch.contains(entry) && !patch.contains("[]"), "{patch}");
        assert!(patch.contains(r#"{"id":"waystone","disabled":true}"#), "{patch}");
        assert!(exits(&station, 0, "setup --client dsh").contains("Already set up"));
        exits(&station, 0, "uninstall");
        assert_eq!(station.read(PATCH), mine);
    }

    let station = station();
    station.write(PATCH, "[{id: hmr}]");
    assert!(exits(&station, 1, "setup --client dsh").contains("no list with a `-`"));
}

#[test]
fn codexs_trust_in_our_hooks_goes_with_them_and_the_users_own_keep_theirs() {
    let station = station();
    station.write(
        ".codex/hooks.json",
        r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say"}]}]}}"#,
    );
    assert!(exits(&station, 0, "setup --client codex").contains("whether you trust"));
    let trust = |group: u8, hash: &str| {
        let key = format!("{}/.codex/hooks.json:stop:{group}:0", station.home().display());
        format!("\n[hooks.state.{}]\ntrusted_hash = \"{hash}\"\n", json!(key))
    };
    let mut hooks = station.json(".codex/hooks.json");
    let later = json!({"hooks": [{"type": "command", "command": "guard"}]});
    hooks["hooks"]["Stop"].as_array_mut().unwrap().push(later);
    station.write(".codex/hooks.json", hooks.to_string());
    station.write(
        CODEX,
        station.read(CODEX) + &trust(0, "say") + &trust(1, "ours") + &trust(2, "guard"),
    );

    exits(&station, 0, "uninstall");
    assert_eq!(station.read(CODEX).trim(), (trust(0, "say") + &trust(1, "guard")).trim());
}

#[test]
#[cfg(unix)]
fn the_plugin_has_the_hooks_that_setup_installs_and_this_releases_version() {
    let read = |path: &str| -> Value {
        let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
        serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
    };
    let station = station();
    exits(&station, 0, "setup --client claude");
    let installed = station.json(SETTINGS)["hooks"].take();
    let program = installed["PostToolUse"][0]["hooks"][0]["command"].to_string();
    let as_installed = read("plugin/hooks/hooks.json")["hooks"]
        .to_string()
        .replace(r#""\"${CLAUDE_PLUGIN_ROOT}/run\" hook"#, program.trim_end_matches('"'))
        .replace("plugin_waystation_waystation", "waystation");
    assert_eq!(serde_json::from_str::<Value>(&as_installed).unwrap(), installed);

    let server = read("server.json");
    for version in [
        &read("plugin/.claude-plugin/plugin.json")["version"],
        &server["version"],
        &server["packages"][0]["version"],
    ] {
        assert_eq!(version, env!("CARGO_PKG_VERSION"));
    }
}
