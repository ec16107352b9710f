//! Turns a call's JSON into a tool's typed arguments, or into an error that names the cause.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::{Map, Value};
use waystation_protocol::{
    error::{Code, Failure},
    text::Line,
};

use super::{Tool, schema};

/// Parses `arguments`, which must have been normalised.
pub fn parse<T: Tool>(arguments: Map<String, Value>) -> Result<T, Failure> {
    serde_path_to_error::deserialize(&arguments).map_err(|error| {
        let schema = schema::flat::<T>();
        let known =
            schema.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
        let known: Vec<_> = known.map(String::as_str).collect();
        if let Some(unknown) = arguments.keys().find(|name| !known.contains(&name.as_str())) {
            return refuse_unknown::<T>(unknown, &known);
        }

        let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
        let missing =
            required.filter_map(Value::as_str).find(|name| !arguments.contains_key(*name));
        let path = error.path().to_string();
        let (argument, problem) = match missing {
            Some(name) if path == "." => (name, format!("{name} is required.")),
            // The text is cut, because serde quotes the whole of a value that has the wrong type.
            _ => {
                let problem = Line::<400>::fitted(&format!("{path}: {}", error.inner()));
                (path.split(['.', '[']).next().unwrap_or_default(), problem.to_string())
            }
        };

        let common = match argument {
            "collabId" if missing != Some(argument) => Code::CollabNotFound,
            "targets" | "target" => Code::InvalidTargets,
            "topic" => Code::InvalidTopic,
            "confirmToken" => Code::ConfirmTokenInvalid,
            "offerId" => Code::OfferNotFound,
            "inviteId" => Code::InviteNotFound,
            _ => Code::InvalidArgument,
        };
        T::code_for(argument).unwrap_or(common).because(problem)
    })
}

fn refuse_unknown<T: Tool>(unknown: &str, known: &[&str]) -> Failure {
    let unknown = Line::<64>::fitted(unknown);
    let problem = format!("{} has no argument {}.", T::NAME, unknown.quoted());
    if let Some(code) = T::code_for(unknown.as_str()) {
        return code.because(problem);
    }

    let likeness =
        |name: &&&str| strsim::jaro_winkler(&unknown.as_str().to_lowercase(), &name.to_lowercase());
    let hint = match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) => format!("The nearest is {nearest}. It takes: {}.", known.join(", ")),
        None => "It takes no arguments.".into(),
    };
    Code::InvalidArgument.because(problem).hint(hint)
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "i64")]
pub struct Bounded<const MIN: u32, const MAX: u32>(pub u32);

/// How many items a result may hold.
pub type Limit = Bounded<1, 500>;

pub fn limit_or_default(limit: Option<Limit>) -> usize {
    limit.map_or(50, |limit| limit.0 as usize)
}

impl<const MIN: u32, const MAX: u32> TryFrom<i64> for Bounded<MIN, MAX> {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        match u32::try_from(number) {
            Ok(number) if (MIN..=MAX).contains(&number) => Ok(Self(number)),
            _ => Err(format!("must be from {MIN} to {MAX}")),
        }
    }
}

impl<const MIN: u32, const MAX: u32> JsonSchema for Bounded<MIN, MAX> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("Bounded{MIN}To{MAX}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({ "type": "integer", "minimum": MIN, "maximum": MAX })
    }
}
