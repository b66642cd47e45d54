//! Edits `forefold.json`, one setting at a time.

use crate::session::Cx;
use crate::settings::{self, FLAGS, NUMBERS, SettingsFile};
use forefold_abi::asks::Ask;
use serde_json::Value;

const DONE: &str = "Done";

pub async fn run(cx: &Cx<'_>) {
    let Some(agent_dir) = cx.agent_dir() else { return };
    loop {
        let mut file = match SettingsFile::open(agent_dir) {
            Ok(file) => file,
            Err(problem) => return cx.warn(&format!("{problem}. Mend or remove it; it has not been changed.")),
        };
        let (current, model) = (file.settings(), &cx.facts.model);
        let route = current.route(model).map_or("auto".into(), |route| route.to_string());
        let values = (FLAGS.iter().map(|key| (key.name, current.flag(key).to_string())))
            .chain(NUMBERS.iter().map(|key| (key.name, current.number(key).to_string())))
            .chain([("route for this model", route)]);
        let options: Vec<_> = values.map(|(name, value)| format!("{name:<24}{value}")).chain([DONE.into()]).collect();
        let chosen: Option<String> = cx.ask(Ask::Select { title: "Forefold settings".into(), options }).await;
        let Some(chosen) = chosen.filter(|chosen| chosen != DONE) else { return };
        let name = chosen.split(' ').next().unwrap_or_default();

        if let Some(key) = FLAGS.iter().find(|key| key.name == name) {
            let ask =
                Ask::Select { title: format!("{name}: {}", key.about), options: vec!["true".into(), "false".into()] };
            let Some(answer) = cx.ask::<String>(ask).await else { continue };
            file.set(name, (answer == "true").into());
        } else if let Some(key) = NUMBERS.iter().find(|key| key.name == name) {
            let title = format!("{name}: {} Enter {}.", key.about, key.allowed());
            let Some(typed) = cx.ask::<String>(Ask::Input { title }).await else { continue };
            let value = typed.replace([',', '_', ' '], "").parse().unwrap_or(Value::Null);
            let Some(number) = key.accept(&value) else {
                cx.warn(&format!("{name} must be {}. It has not been changed.", key.allowed()));
                continue;
            };
            file.set(name, number.into());
        } else {
            let options = settings::route_names().into_iter().map(Into::into).collect();
            let title = format!("Route for {}", crate::text::line(&model.key(), 100));
            let Some(route) = cx.ask::<String>(Ask::Select { title, options }).await else { continue };
            file.set_route(model, &route);
        }
        match file.save() {
            Ok(()) => crate::remote::announce(cx),
            Err(error) => cx.warn(&format!("forefold.json was not saved: {error}.")),
        }
    }
}
