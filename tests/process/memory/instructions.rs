//! Importing the rules of a `CLAUDE.md` or an `AGENTS.md`.

use serde_json::json;

use crate::support::{Station, made_up_key};

#[test]
fn rules_are_shown_first_imported_once_and_read_from_a_file_as_it_is_typed() {
    let key = made_up_key();
    let markdown = format!(
        "# Shop\n\nIt sells hats.\n\n- Never force-push\n- 提交前必须跑测试\n- Use the key {key}\n"
    );
    let utf16 = format!("\u{feff}{markdown}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{}", markdown.replace('\n', "\r\n")).into_bytes(), utf16] {
        let station = Station::new("one", json!({}));
        station.write("AGENTS.md", bytes);
        let import = |more: &[&str]| {
            station.operate(&[&["memory", "import", "--from", "AGENTS.md"], more].concat())
        };

        let (code, shown) = import(&[]);
        assert!(
            code == 2 && shown.contains("- Never force-push") && !shown.contains(&key),
            "{shown}"
        );
        assert!(!station.cli(&["memory", "block"]).contains("force-push"));

        assert!(import(&["--yes"]).1.contains("Rules imported: 3"));
        let block = station.cli(&["memory", "block"]);
        assert!(
            block.contains("- Never force-push [")
                && block.contains("跑测试")
                && !block.contains("hats"),
            "{block}"
        );
        assert!(import(&["--yes"]).1.contains("no rule that the memory lacks"));
    }
}
