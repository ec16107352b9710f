//! What opens the viewer on a double click in Windows.

use super::{Added, Edit, Part, Placed, Site};

/// A file without it is the user's, or the Node product's.
const MARK: &str = "waystation-managed-launcher";

pub fn parts(site: &Site) -> Vec<Placed> {
    if !cfg!(windows) {
        return Vec::new();
    }
    vec![(site.root.dir.join("bin").join("ws-view.vbs"), Part::ViewerLauncher)]
}

/// `text` as a VBScript expression. It is in ASCII, because a script is read in the system's code page.
fn vbs(text: &str) -> String {
    let unit = |unit: u16| match u8::try_from(unit) {
        Ok(b'"') => "\"\"".into(),
        Ok(ascii @ ..128) => char::from(ascii).into(),
        _ => format!("\" & ChrW({unit}) & \""),
    };
    format!("\"{}\"", text.encode_utf16().map(unit).collect::<String>())
}

pub struct Launcher;

impl Edit for Launcher {
    fn add(&self, site: &Site, text: &str) -> anyhow::Result<Added> {
        if !text.trim().is_empty() && !text.contains(MARK) {
            return Ok(Added::Declined("this launcher is not ours, and stays".into()));
        }
        let words: Vec<_> = site
            .words(&["view"])
            .iter()
            .map(|word| format!("\"{}\"", word.trim_end_matches('\\')))
            .collect();
        Ok(Added::Text(
            include_str!("../../templates/ws-view.vbs")
                .replace("{{command}}", &vbs(&words.join(" "))),
        ))
    }

    fn remove(&self, _: &Site, text: &str, _: &str) -> anyhow::Result<String> {
        Ok(if text.contains(MARK) { "" } else { text }.into())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_is_written_in_ascii() {
        assert_eq!(super::vbs(r#""C:\书 &%" v"#), r#""""C:\" & ChrW(20070) & " &%"" v""#);
    }
}
