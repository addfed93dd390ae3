import pytest

from tests.support.checking import outcome, toolbox_of

LOOKALIKES = ["1.5", "-0.0", "1E+5", "1.5E-9", "1", "NaN", "-Infinity", "9" * 4001]


def fingerprint(schema):
    found = toolbox_of(schema).find("tool").fingerprint
    assert found
    return found


@pytest.mark.parametrize("text", LOOKALIKES, ids=lambda text: text[:9])
@pytest.mark.parametrize("schema", ['{"default":%s}', '{"examples":[1.5,{"a":[%s]},"1.5"]}'])
def test_a_number_and_a_string_never_share_a_fingerprint(schema, text):
    for number in [text, text + "e0"] if text == "1" else [text]:
        assert fingerprint(schema % number) != fingerprint(schema % f'"{text}"')


def test_it_matters_which_of_two_values_is_the_string():
    assert fingerprint('{"enum":["1.5",1.5]}') != fingerprint('{"enum":[1.5,"1.5"]}')
    one = fingerprint('{"const":"1.5","default":1.5}')
    assert one == fingerprint('{"default":1.5,"const":"1.5"}')
    assert one != fingerprint('{"default":"1.5","const":1.5}')


def test_lookalikes_in_one_loader_keep_their_own_verdicts():
    number, string = '{"const":1.5}', '{"const":"1.5"}'
    assert fingerprint(number) != fingerprint(string)
    verdicts = [outcome(s, value) for s in (number, string) for value in ("1.5", '"1.5"')]
    assert verdicts == ["1.5", "schema_violation", "schema_violation", '"1.5"']


@pytest.mark.parametrize(
    ("schema", "released"),
    [
        ('{"minimum":0.5,"default":0.70,"maximum":1e5}', "433a67bd45c617ee"),
        ('{"enum":["1","2",3,"NaN","v1.5",""]}', "23121987fd698d68"),
        ('{"const":1.5}', "7b869c3472adfb1b"),
        ('{"properties":{"1.5":{"title":"1.5 kg"}}}', "4c63300ef72f23cc"),
    ],
)
def test_ordinary_schemas_keep_their_released_fingerprints(schema, released):
    assert fingerprint(schema) == released
