"""The author's markup formats. What run data holds is shown, character for character."""

import pytest

from tests.support.inbox import SignedIn


def rich(message):
    [block] = [block for block in message.versions[-1]["blocks"] if block["type"] == "rich_text"]
    return block["elements"][0]["elements"]


def text(words, *styles):
    style = {"style": dict.fromkeys(styles, True)} if styles else {}
    return {"type": "text", "text": words} | style


@pytest.fixture
def send(world, slack):
    def send(message, what):
        node = {"id": "send", "type": "SEND_SLACK", "connection": "slack", "channel": "#approvals"}
        definition = {"slug": "flow", "nodes": [node | {"message": message}]}
        return world.start(definition, {"what": what})

    return send


@pytest.mark.parametrize(
    "data", ["rm /a/*/b/*", "~500~ 5000", "__init__", "`x`", "```x", ":white_check_mark: &#42;"]
)
def test_marks_in_run_data_format_nothing(world, slack, ask, click, data):
    ann = SignedIn(world.workspace, "ann@example.com")
    ask(what=data, message="Run *{{ input.what }}* now?", approvers=["UANN"])
    shown = [text("Run "), text(data, "bold"), text(" now?")]
    assert rich(slack.question) == shown
    assert f"Run *{data.replace('&', '&amp;')}* now?" in ann.open().text

    click("UANN", "approve")
    assert (rich(slack.question), slack.question.buttons()) == (shown, {})


def test_the_authors_markup_holds_beside_such_data(slack, send):
    send(
        "<!here> <@UANN> <#C1> <!subteam^S1> :tada: at 10:30:45, _a ~b~_ `*c*` snake_case_name "
        "<https://a.example/{{ input.what }}|R&amp;D> <!date^1^{date}|then> {{ input.what }}",
        "_x",
    )

    assert [part for part in rich(slack.messages[0]) if part != text(" ")] == [
        {"type": "broadcast", "range": "here"},
        {"type": "user", "user_id": "UANN"},
        {"type": "channel", "channel_id": "C1"},
        {"type": "usergroup", "usergroup_id": "S1"},
        {"type": "emoji", "name": "tada"},
        text(" at 10:30:45, "),
        text("a ", "italic"),
        text("b", "italic", "strike"),
        text("*c*", "code"),
        text(" snake_case_name "),
        {"type": "link", "url": "https://a.example/_x", "text": "R&D"},
        text("then"),
        text(" _x"),
    ]


def test_a_mention_in_such_data_is_nowhere_in_what_is_sent(slack, send):
    send("{{ input.what }}", "*<!channel>* <@UANN>")

    [message] = slack.messages
    assert message.text == "*<!channel>* <@UANN>"
    assert message.versions[0]["text"] == "*&lt;!channel&gt;* &lt;@UANN&gt;"
    assert "<!channel>" not in str(message.versions)


def test_ordinary_data_is_left_as_it_is(slack, send):
    send("*For* {{ input.what }}", "first_last@example.com at 10:30:45")

    assert slack.messages[0].text == "*For* first_last@example.com at 10:30:45"


@pytest.mark.parametrize("data", ["!channel", "@UANN"])
def test_data_cannot_turn_the_authors_link_into_a_mention(slack, send, data):
    assert send("<{{ input.what }}|Open>", data).error["code"] == "template_error"
    assert (
        send("<{{ input.what }}|Open> <@{{ 'UANN' }}>", "https://a.example").status == "COMPLETED"
    )
    assert len(slack.messages) == 1
