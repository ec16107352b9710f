//! Argument schemas in the flat form that every client reads: no `$ref`, and no list of types.

use schemars::{
    JsonSchema, Schema,
    generate::SchemaSettings,
    transform::{RecursiveTransform, Transform},
};
use serde_json::{Map, Value};

/// Marks an argument whose empty value means something else than leaving it out.
pub const KEEPS_BLANK: &str = "x-keeps-blank";

/// `schema` as clients get it. Some of them refuse a keyword that they do not know.
pub fn published(schema: Map<String, Value>) -> Map<String, Value> {
    let mut schema = Schema::from(schema);
    RecursiveTransform(|part: &mut Schema| {
        if let Some(part) = part.as_object_mut() {
            part.shift_remove(KEEPS_BLANK);
        }
    })
    .transform(&mut schema);
    std::mem::take(schema.ensure_object())
}

pub fn flat<T: JsonSchema>() -> Map<String, Value> {
    let settings = SchemaSettings::draft07()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(RecursiveTransform(simplify));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    let mut schema = std::mem::take(schema.ensure_object());
    schema.shift_remove("description");
    schema.entry("properties").or_insert_with(|| Map::new().into());
    schema
}

/// An optional argument is simply not required: null is accepted for it, but not advertised.
fn simplify(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    for key in ["title", "format", "default", "additionalProperties"] {
        schema.shift_remove(key);
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::Array(types)) = schema.get("type") {
        let plain = types.iter().find(|name| *name != "null").cloned().unwrap_or_default();
        schema.insert("type".into(), plain);
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

pub fn hide(schema: &mut Map<String, Value>, arguments: &[&str]) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.retain(|name, _| !arguments.contains(&name.as_str()));
    }
}
