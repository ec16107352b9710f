//! Reads the messages and notices out of the text that is pushed to a model.

use anyhow::Context;
use waystation_protocol::{blocks::TAG, notice::Event};

/// One message, task or notice of a push.
#[derive(Debug)]
pub struct Entry {
    /// The inside of the opening tag.
    attributes: String,
    pub body: String,
}

impl Entry {
    pub fn all_in(push: &str) -> Vec<Self> {
        let opening = format!("<{TAG}");
        let closing = format!("</{TAG}");

        let mut entries = Vec::new();
        let mut rest = push;
        while let Some((_, tag)) = rest.split_once(&opening)
            && let Some((attributes, inside)) = tag.split_once(">\n")
            && let Some((body, after)) = inside.split_once(&closing)
        {
            entries.push(Self { attributes: attributes.into(), body: body.into() });
            rest = after;
        }
        entries
    }

    pub fn is_notice(&self, event: Event) -> bool {
        attribute(&self.attributes, "event").is_ok_and(|name| name == event.to_string())
    }

    /// The name of the session that sent it. A notice has none.
    pub fn sender(&self) -> anyhow::Result<&str> {
        attribute(&self.attributes, "from")
    }

    /// The name of the sender's station.
    pub fn station(&self) -> anyhow::Result<&str> {
        attribute(&self.attributes, "station")
    }

    pub fn first_line(&self) -> &str {
        self.body.lines().next().unwrap_or_default()
    }

    pub fn file_name(&self) -> anyhow::Result<&str> {
        attribute(&self.body, "name")
    }

    /// Where the receiver's copy of the attached file is.
    pub fn file_path(&self) -> anyhow::Result<&str> {
        attribute(&self.body, "path")
    }
}

fn attribute<'a>(text: &'a str, name: &str) -> anyhow::Result<&'a str> {
    let missing = || format!("the push has no {name}: {text}");
    let (_, rest) = text.split_once(&format!(" {name}=\"")).with_context(missing)?;
    let (value, _) = rest.split_once('"').with_context(missing)?;
    Ok(value)
}
