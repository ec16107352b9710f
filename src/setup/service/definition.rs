//! What each service manager is told, with paths escaped as it needs them.

const CORE: [&str; 3] = ["core", "run", "--service"];

/// `words` are the program and the arguments that name its data root.
pub fn systemd(words: &[String]) -> String {
    let is_plain = |word: &str| word.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    let quoted = |word: &String| {
        if is_plain(word) {
            return word.clone();
        }
        format!(
            "\"{}\"",
            word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%").replace('$', "$$")
        )
    };
    // systemd takes no quote or backslash in the program's own path, and reads `$` there differently.
    let shell = if is_plain(&words[0]) { "" } else { r#"/bin/sh -c 'exec "$$@"' sh "# };
    let line = words.iter().map(quoted).chain(CORE.map(String::from)).collect::<Vec<_>>().join(" ");
    include_str!("../../../templates/waystation.service")
        .replace("{{command}}", &format!("{shell}{line}"))
}

pub fn launchd(name: &str, words: &[String]) -> String {
    let words = words.iter().map(String::as_str).chain(CORE);
    let list: String = words.map(|word| format!("\n    <string>{}</string>", xml(word))).collect();
    include_str!("../../../templates/waystation.plist")
        .replace("{{name}}", name)
        .replace("{{command}}", &(list + "\n  "))
}

/// The task only starts a keeper: the scheduler restarts no program that has failed after it began.
pub fn task_scheduler(user: &str, words: &[String]) -> String {
    // A Windows path has no quote, and a backslash at its end would escape ours.
    let quoted = |word: &String| {
        let word = if word.ends_with('\\') { format!("{word}\\") } else { word.clone() };
        format!("\"{}\"", xml(&word))
    };
    let arguments: String = words[1..].iter().map(|word| quoted(word) + " ").collect();
    let command = format!(
        "<Command>{}</Command><Arguments>{arguments}service keep --detach</Arguments>",
        quoted(&words[0])
    );
    include_str!("../../../templates/waystation-task.xml")
        .replace("{{user}}", user)
        .replace("{{command}}", &command)
}

fn xml(text: &str) -> String {
    maud::html! { (text) }.into_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_a_path_in_every_definition() {
        let words = [r#"/a b/$HOME/100%/it's "<x>" & \/w"#.to_owned()];
        let line = r#"ExecStart=/bin/sh -c 'exec "$$@"' sh "/a b/$$HOME/100%%/it's \"<x>\" & \\/w" core run --service"#;
        assert!(systemd(&words).lines().any(|other| other == line));
        assert!(systemd(&["/bin/w".into()]).contains("ExecStart=/bin/w core run --service\n"));
        assert!(
            launchd("w", &words).contains(
                r#"<string>/a b/$HOME/100%/it's &quot;&lt;x&gt;&quot; &amp; \/w</string>"#
            )
        );
        let words = [r"C:\R&D 书房\w.exe", "--home", r"D:\"].map(String::from);
        let action =
            r#"<Command>"C:\R&amp;D 书房\w.exe"</Command><Arguments>"--home" "D:\\" service keep"#;
        assert!(task_scheduler("S-1", &words).contains(action));
    }
}
