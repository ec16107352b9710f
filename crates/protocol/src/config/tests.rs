use super::*;

fn parse(text: impl AsRef<[u8]>) -> Result<Config, ConfigError> {
    Config::parse(text.as_ref(), &Name::fitted("host"))
}

#[test]
fn a_file_as_people_type_it_reads_like_a_clean_one() {
    let clean =
        r#"{"identityName":"书房","port":7400,"sessionSeatGraceMs":90000,"peers":["a:7321"]}"#;
    let typed = "\u{feff}// home\r\n{\r\n \"identityName\": \" 书房 \", /* x */\r\n \
        \"port\": \"7400\",\r\n \"sessionSeatGraceMs\": \"90s\", \"peers\": \"a\", \"listen\": null,\r\n}";
    let utf16: Vec<u8> = typed.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(parse(typed).unwrap(), parse(clean).unwrap());
    assert_eq!(parse(utf16).unwrap(), parse(clean).unwrap());
    assert_eq!(parse("// nothing yet\n").unwrap(), parse("").unwrap());
    assert_eq!(parse(r#"{"inviteTtlMs":6e4}"#).unwrap().invite_ttl, Duration::from_secs(60));
}

#[test]
fn a_bad_value_is_named_and_costs_no_other() {
    let config = parse(r#"{"port":70000,"inviteTtlMs":5,"peers":["a:x","b"],"discovery":2}"#);
    let Config { startup, peers, problems, discovery, .. } = config.unwrap();
    assert_eq!((startup.port(), discovery), (DEFAULT_PORT, false));
    assert_eq!(peers, ["b".parse().unwrap()]);
    let named: Vec<_> = problems.iter().filter_map(|problem| problem.split(':').next()).collect();
    assert_eq!(named, ["port", "discovery", "peers", "inviteTtlMs"]);
}

#[test]
fn only_an_unknown_key_that_looks_like_a_typo_is_named() {
    let config = parse(r#"{"langauge":"zh","colour":1,"retention":{"logs_days":1}}"#).unwrap();
    assert_eq!(config.problems, [r#""langauge" is not a key; did you mean language?"#]);
}

/// The guards that have their safe value, other than those whose default is the safe value.
fn at_safe_value(config: &Config) -> Vec<&'static str> {
    let launcher = config.dispatch.launcher(&Name::fitted("claude"), Some("/project".as_ref()));
    let guards = [
        ("listen", config.startup.listen.is_loopback()),
        ("discovery", !config.discovery),
        ("strangers", !config.accept_strangers),
        ("files", config.file_quota_bytes == 0),
        ("expiry", config.message_ttl == LONGEST_SPAN),
        ("persist", !config.startup.persist_dispatch),
        ("spawn", launcher.is_err()),
        ("retention", config.retention.dry_run),
        ("memory", !config.memory.enabled),
        ("sync", !config.memory.sync),
    ];
    guards.into_iter().filter(|(_, is_safe)| *is_safe).map(|(name, _)| name).collect()
}

#[test]
fn a_guard_that_cannot_be_read_takes_its_safe_value_and_says_so() {
    for (file, guards) in [
        (r#""listen": "lan""#, "listen"),
        (r#""network": {"listen": "10.0.0.1"}"#, "listen"),
        (r#""listen": """#, "listen"),
        (r#""listen": ["10.0.0.1"]"#, "listen"),
        (r#""Listen": "10.0.0.1""#, "listen"),
        (r#""discovery": "off""#, "discovery"),
        (r#""acceptStrangers": "no""#, "strangers"),
        (r#""acceptStrangers": 0"#, "strangers"),
        (r#""accept_stranger": false"#, "strangers"),
        (r#""dispatch": {"acceptStrangers": false}"#, "strangers"),
        (r#""fileQuotaMB": "10MB""#, "files"),
        (r#""fileQuota": 10"#, "files"),
        (r#""messageTtlMs": "for ever""#, "expiry"),
        (r#""dispatch": {"persist": "no"}"#, "persist"),
        (r#""dispach": {"persist": false, "blocked_ms": 500}"#, "persist"),
        (r#""persist": false"#, "persist"),
        (r#""dispatch": {"launchers": []}"#, "spawn"),
        (r#""dispatch": {"launcher": {"claude": {"max": 0}}}"#, "spawn"),
        (r#""dispatch": false"#, "persist spawn"),
        (r#""retention": {"files_days": -1}"#, "retention"),
        (r#""retention": {"dry_run": "yes"}"#, "retention"),
        (r#""retention": {"cleanup_interval_h": 0}"#, "retention"),
        (r#""retention": {"enabled": false}"#, "retention"),
        (r#""retension": {"logs_days": 900}"#, "retention"),
        (r#""retention": false"#, "retention"),
        (r#""memory": {"enabled": "no"}"#, "memory"),
        (r#""memory": {"enable": false}"#, "memory"),
        (r#""memory": false"#, "memory sync"),
        (r#""memory": {"sync": "off"}"#, "sync"),
        (r#""memory": {"synch": false}"#, "sync"),
    ] {
        let config = parse(format!("{{{file}}}")).unwrap();
        assert_eq!(at_safe_value(&config).join(" "), guards, "{file}");
        assert!(config.problems[0].contains("until that is corrected"), "{:?}", config.problems);
    }
}

#[test]
fn a_problem_closes_no_guard_that_it_leaves_in_no_doubt() {
    for file in [
        r#""port": "x", "listen": null, "colour": 1"#,
        r#""acceptStrangers": true, "acceptStranger": false"#,
        r#""dispach": {"blocked_ms": 500}"#,
        r#""memory": {"rulesMax": 0, "dataDir": ""}, "retention": {"_comment": "x"}"#,
        r#""dispatch": {"launchers": {"other": {"max": "many"}}}"#,
    ] {
        let config = parse(format!("{{{file}}}")).unwrap();
        assert!(
            at_safe_value(&config).is_empty() && config.problems.len() == 1,
            "{file}: {config:?}"
        );
    }
}

#[test]
fn a_bad_value_leaves_every_gate_asking() {
    for gate in crate::consent::Gate::ALL {
        let config =
            parse(format!(r#"{{"{}": "no", "consent": "none"}}"#, gate.config_key())).unwrap();
        assert!(config.gates.get(gate) && config.consent == ConsentForm::Auto);
    }
}

#[test]
fn localhost_is_loopback() {
    let config = parse(r#"{"listen": "LocalHost"}"#).unwrap();
    assert_eq!((config.startup.listen, config.problems), (Ipv4Addr::LOCALHOST.into(), vec![]));
}

#[test]
fn a_file_that_is_being_saved_opens_nothing() {
    let running = parse(r#"{"acceptStrangers": false}"#).unwrap();
    for half_saved in ["", "\n", r#"{"acceptStr"#] {
        let reloaded = running.reloaded(parse(half_saved)).reloaded(parse(half_saved));
        assert!(!reloaded.accept_strangers && reloaded.problems.len() == 1, "{half_saved}");
    }
    assert!(running.reloaded(parse("{}")).accept_strangers);
}

#[test]
fn bad_syntax_is_placed() {
    let error = parse("{\n\"port\": oops}").unwrap_err().to_string();
    assert!(error.contains("line 2 column 9"), "{error}");
    assert!(matches!(parse("[1]"), Err(ConfigError::Syntax(_))));
    assert!(matches!(parse(b"{\"identityName\":\"\xca\xe9\"}"), Err(ConfigError::NotText)));
}

#[test]
fn a_reload_applies_what_it_can_and_names_the_rest() {
    let running = parse(r#"{"port":7400}"#).unwrap();
    let reloaded = running.reloaded(parse(r#"{"port":7500,"maxReplyChain":3}"#));
    assert_eq!((reloaded.startup.port(), reloaded.max_reply_chain), (7400, 3));
    assert_eq!(reloaded.problems, ["port: changed; needs a core restart"]);
    assert_eq!(reloaded.reloaded(parse("{")).max_reply_chain, 3);
}

#[test]
fn the_dispatch_section_is_read_key_by_key() {
    let file = r#"{"dispatch": {"task_stale_ms": "2h", "master_timeout_ms": "2h", "bloked_ms": 500,
        "state_path": "config.json", "message_limits": {"progress": "100"}, "resource_guard": 3}}"#;
    let Config { dispatch, problems, .. } = parse(file).unwrap();
    assert_eq!(
        (dispatch.task_stale.as_secs(), dispatch.master_timeout.as_secs(), dispatch.progress_chars),
        (7_200, 180, 100)
    );
    let named: Vec<_> =
        problems.iter().filter_map(|problem| problem.split([':', ' ']).next()).collect();
    assert_eq!(
        named,
        [
            "dispatch.resource_guard",
            "dispatch.state_path",
            "dispatch.master_timeout_ms",
            "\"dispatch.bloked_ms\""
        ]
    );
}

#[test]
fn an_edit_keeps_the_rest_of_the_file_as_it_was_typed() {
    let edit = |text: &str, value: Option<bool>| super::with_value(text.as_bytes(), "gate", value);
    let typed = "\u{feff}// home\r\n{\r\n\t\"port\": 7400, // 书房\r\n}";
    let set = edit(typed, Some(false)).unwrap();
    assert_eq!(set, "\u{feff}// home\r\n{\r\n\t\"port\": 7400, // 书房\r\n\t\"gate\": false,\r\n}");
    assert_eq!(edit(&set, Some(true)).unwrap(), set.replace("false", "true"));
    assert_eq!(edit(&set, None).unwrap(), typed);
    assert!(
        edit("", Some(true)).unwrap().contains("\"gate\": true")
            && edit("{oops", Some(true)).is_err()
    );
}

#[test]
fn a_narrowed_default_launcher_turns_the_other_built_in_ones_off() {
    let has_codex = |launchers: &str| {
        let text = format!(r#"{{"dispatch": {{"launchers": {launchers}}}}}"#);
        let config = Config::parse(text.as_bytes(), &Name::fitted("desk")).unwrap();
        let codex = config.dispatch.launcher(&Name::fitted("codex"), Some(&std::env::temp_dir()));
        codex.is_ok_and(|codex| codex.command[0] == "codex")
    };
    assert!(has_codex("{}") && has_codex(r#"{"claude": {"cwd": "app"}}"#));
    for narrowed in [r#"{"max": 0}"#, r#"{"command": ["claude"]}"#, r#"{"runChecks": false}"#, "7"]
    {
        assert!(!has_codex(&format!(r#"{{"claude": {narrowed}}}"#)), "{narrowed}");
        assert!(has_codex(&format!(r#"{{"claude": {narrowed}, "codex": {{}}}}"#)), "{narrowed}");
    }
}
