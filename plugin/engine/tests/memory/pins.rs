use crate::session::Session;
use forefold_engine::memory::pins::Pins;

async fn pinned(texts: &[&str]) -> Session {
    let mut session = Session::default();
    session.user("Hello.");
    for text in texts {
        session.add(Pins::read(&session).await.unwrap().pin(text).unwrap().messages);
    }
    session
}

#[tokio::test]
async fn pins_are_listed_and_withdrawn_by_number_text_or_all() {
    for (which, left) in [("2", "1. One\n2. Three\n   more\u{fffd}"), ("One", "1. Two\n2. Three"), ("all", "Nothing")] {
        let mut session = pinned(&["One", " Two ", "Three\nmore\x1b"]).await;
        session.add(Pins::read(&session).await.unwrap().unpin(which).unwrap().messages);
        assert!(Pins::read(&session).await.unwrap().list().contains(left), "{which}");
    }
}

#[tokio::test]
async fn a_mistake_changes_nothing_and_says_what_to_do() {
    let pins = Pins::read(&pinned(&["One", "Two"]).await).await.unwrap();
    let mistakes = [pins.pin(" "), pins.pin("Two"), pins.pin(&"x".repeat(8000)), pins.unpin(""), pins.unpin("3")];
    for (mistake, advice) in mistakes.into_iter().zip(["what to pin", "already pin 2", "8,006", "1. One", "2. Two"]) {
        assert!(mistake.unwrap_err().contains(advice), "{advice}");
    }
}

#[tokio::test]
async fn pins_that_another_author_compacted_away_are_restated_once() {
    let mut session = pinned(&["One"]).await;
    for _ in 0..3 {
        session.close(false);
        let restated = Pins::read(&session).await.unwrap().restated();
        assert!(matches!(&restated[..], [only] if only.content.ends_with("\nOne")));
        session.add(restated);
        let pins = Pins::read(&session).await.unwrap();
        assert_eq!((pins.restated().len(), pins.in_force.len()), (0, 1));
    }
}
