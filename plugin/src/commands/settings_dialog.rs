//! Edits `forefold.json`, one setting at a time.

use crate::call::Call;
use crate::host::Host;
use crate::settings_file::SettingsFile;
use forefold_abi::asks::Ask;
use forefold_engine::settings::{Field, Form, Settings, route_choices};
use forefold_engine::text::line;
use serde_json::{Value, json};

const DONE: &str = "Done";

pub async fn run(call: &Call<'_>) {
    let Some(agent_dir) = call.agent_dir() else { return };
    let (host, model) = (call.host, &call.facts.model);
    loop {
        let mut file = match SettingsFile::open(agent_dir) {
            Ok(file) => file,
            Err(problem) => return host.warn(&format!("{problem}. Mend or remove it; it has not been changed.")),
        };
        let current = file.settings();
        let route = current.route(model).map_or("auto".into(), |route| route.to_string());
        let values = Settings::fields().map(|field| (field.name, json!(current)[field.name].to_string()));
        let values = values.chain([("route for this model", route)]);
        let options = values.map(|(name, value)| format!("{name:<24}{value}")).chain([DONE.into()]).collect();
        let chosen: Option<String> = host.ask(Ask::Select { title: "Forefold settings".into(), options }).await;
        let Some(chosen) = chosen.filter(|chosen| chosen != DONE) else { return };

        if let Some(field) = Settings::fields().find(|field| chosen.split(' ').next() == Some(field.name)) {
            let Some(value) = ask_for(host, &field).await else { continue };
            file.set(field.name, value);
        } else {
            let options = route_choices().into_iter().map(Into::into).collect();
            let title = format!("Route for {}", line(&model.key(), 100));
            let Some(route) = host.ask::<String>(Ask::Select { title, options }).await else { continue };
            file.set_route(model, &route);
        }
        match file.save() {
            Ok(()) => host.tell(Ask::TranscriptTail { blocks: call.reload_settings().transcript_tail }),
            Err(error) => host.warn(&format!("forefold.json was not saved: {error}.")),
        }
    }
}

async fn ask_for(host: Host<'_>, Field { name, about, form }: &Field) -> Option<Value> {
    let ask = match form {
        Form::Flag => Ask::Select { title: format!("{name}: {about}"), options: vec!["true".into(), "false".into()] },
        Form::Number { .. } => Ask::Input { title: format!("{name}: {about} Enter {}.", form.allowed()) },
    };
    let typed: String = host.ask(ask).await?;
    let value = form.accept(&typed.replace([',', '_', ' '], "").parse().unwrap_or_default());
    if value.is_none() {
        host.warn(&format!("{name} must be {}. It has not been changed.", form.allowed()));
    }
    value
}
