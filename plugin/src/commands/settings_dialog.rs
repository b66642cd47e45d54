//! Edits the threshold and `forefold.json`, one setting at a time.

use crate::call::Call;
use crate::host::Host;
use crate::settings_file::SettingsFile;
use forefold_abi::asks::Ask;
use forefold_engine::schedule::{Observation, threshold::Threshold};
use forefold_engine::settings::{Field, Form, ROUTES, Settings, route_choices, threshold_key};
use forefold_engine::text::{grouped, line};
use serde_json::{Value, json};
use std::path::Path;

const THRESHOLD: &str = "Compact this model at";
const ROUTE: &str = "Route for this model";
const DONE: &str = "Done";
const SWITCH: [&str; 2] = ["on", "off"];
/// Below this a checkpoint would leave no room for work.
const LEAST_THRESHOLD: u64 = 2000;

/// Times are stored in milliseconds, and shown in seconds.
fn unit(field: &Field) -> (u64, &'static str) {
    if field.name.ends_with("Ms") { (1000, " s") } else { (1, "") }
}

fn shown(field: &Field, settings: &Settings) -> String {
    let (value, (size, name)) = (&json!(settings)[field.name], unit(field));
    value.as_u64().map_or_else(|| SWITCH[usize::from(value != true)].into(), |number| grouped(number / size) + name)
}

fn menu(call: &Call, settings: &Settings) -> Vec<String> {
    let threshold = format!("{} tokens", grouped(call.session.schedule.lock().marks().commit));
    let route = settings.route(&call.facts.model).map_or("auto".into(), |route| route.to_string());
    let fields = Settings::fields().map(|field| (field.label, shown(&field, settings)));
    let rows = [(THRESHOLD, threshold), (ROUTE, route)].into_iter().chain(fields);
    rows.map(|(label, value)| format!("{label:<48}{value}")).chain([DONE.into()]).collect()
}

pub async fn run(call: &Call<'_>) {
    let Some(agent_dir) = call.agent_dir() else { return };
    loop {
        match change_one(call, agent_dir).await {
            Ok(true) => call.host.tell(Ask::TranscriptTail { blocks: call.reload_settings().transcript_tail }),
            Ok(false) => return,
            Err(problem) => return call.host.warn(&format!("{problem}. Mend or remove it; it has not been changed.")),
        }
    }
}

/// False once the user is done.
async fn change_one(call: &Call<'_>, agent_dir: &Path) -> Result<bool, String> {
    let (host, model, mut file) = (call.host, call.facts.model.key(), SettingsFile::open(agent_dir)?);
    let options = menu(call, &file.settings());
    let chosen: Option<String> = host.ask(Ask::Select { title: "Forefold settings".into(), options }).await;
    let Some(label) = chosen.as_ref().and_then(|chosen| chosen.split("  ").next()).filter(|label| *label != DONE)
    else {
        return Ok(false);
    };
    let (key, value) = if label == THRESHOLD {
        return change_threshold(call, agent_dir).await.map(|()| true);
    } else if let Some(field) = Settings::fields().find(|field| field.label == label) {
        (vec![field.name], ask_for(host, &field).await)
    } else {
        let options = route_choices().into_iter().map(Into::into).collect();
        let title = format!("Route for {}\nHow the provider is asked to compact. Auto suits most.", line(&model, 60));
        (vec![ROUTES, &model], host.ask(Ask::Select { title, options }).await)
    };
    if value.is_some() {
        file.set(&key, value);
        file.save().inspect_err(|problem| host.warn(problem)).ok();
    }
    Ok(true)
}

async fn change_threshold(call: &Call<'_>, agent_dir: &Path) -> Result<(), String> {
    let (model, most) = (call.facts.model.key(), call.session.schedule.lock().marks().limit);
    let range = format!("a number of tokens from {} to {}", grouped(LEAST_THRESHOLD), grouped(most));
    let title = format!(
        "Compact {} at\nA smaller context costs less on each turn, but is compacted more often.\nEnter {range}, or auto.",
        line(&model, 60)
    );
    let Some(typed) = call.host.ask::<String>(Ask::Input { title }).await else { return Ok(()) };
    let tokens = number(&typed).filter(|tokens| (LEAST_THRESHOLD..=most).contains(tokens));
    if tokens.is_none() && typed.trim() != "auto" {
        call.host.warn(&format!("that must be {range}, or auto."));
        return Ok(());
    }
    let mut file = SettingsFile::open_hosts(agent_dir)?;
    file.set(&threshold_key(&model), tokens.map(Into::into));
    if file.save().inspect_err(|problem| call.host.warn(problem)).is_ok() {
        call.session.saved_thresholds.lock().insert(model, tokens);
        call.observe(Observation::Threshold(Threshold::new(&call.host_settings(), &call.facts.model)));
        let schedule = call.session.schedule.lock();
        if tokens.is_some_and(|tokens| tokens != schedule.marks().commit) {
            call.host.warn(&format!("saved, but {} applies.", super::status::threshold(&schedule)));
        }
    }
    Ok(())
}

fn number(typed: &str) -> Option<u64> {
    typed.replace([',', '_', ' '], "").parse().ok()
}

async fn ask_for(host: Host<'_>, field: &Field) -> Option<Value> {
    let title = format!("{} ({})\n{}", field.label, field.name, field.about);
    let Form::Number { least, most } = field.form else {
        let chosen: String = host.ask(Ask::Select { title, options: SWITCH.map(Into::into).into() }).await?;
        return Some((chosen == SWITCH[0]).into());
    };
    let (size, name) = unit(field);
    let range = Form::Number { least: least / size, most: most / size }.allowed() + name;
    let typed: String = host.ask(Ask::Input { title: format!("{title}\nEnter {range}.") }).await?;
    let value = field.form.accept(&json!(number(&typed).and_then(|number| number.checked_mul(size))));
    value.is_none().then(|| host.warn(&format!("that must be {range}. It has not been changed.")));
    value
}
