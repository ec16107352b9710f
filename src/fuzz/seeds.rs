//! Reads the files that hold seeds.

/// Returns one seed for each line of `file`, with a made-up token in place of `$TOKEN`.
///
/// A line that is a JSON string stands for its text, so that a seed can have several lines.
pub fn lines(file: &str) -> Vec<String> {
    let seed = |line: &str| {
        let text: String = serde_json::from_str(line).unwrap_or_else(|_| line.to_owned());
        text.replace("$TOKEN", &made_up_token())
    };
    file.lines().map(seed).collect()
}

/// The seeds in `files`, for a target that takes them as they are.
pub fn from_files(files: &[&str]) -> Vec<Vec<u8>> {
    files.iter().flat_map(|file| lines(file)).map(String::into_bytes).collect()
}

pub fn made_up_token() -> String {
    format!("{}_{}", "ghp", "Zq7xKw2R".repeat(4))
}
