"""Which tests to run, where there is no time for every case on every SDK version."""

from collections import defaultdict

from fixtures import sdks


def parameters(item):
    return getattr(getattr(item, "callspec", None), "params", {})


def _version(item):
    """None if the test is not parametrised with one."""
    named = (each for each in parameters(item).values() if isinstance(each, str))
    return next((each for each in named if each in (sdks.CURRENT, *sdks.OTHERS)), None)


def _case(item):
    """A parameter named `repeat` only runs the same case again."""
    named = parameters(item).items()
    return repr([each for name, each in named if name != "repeat" and each != _version(item)])


def _by_test(items):
    tests = defaultdict(list)
    for item in items:
        tests[item.nodeid.partition("[")[0]].append(item)
    return tests


def short(items):
    """No long test, and the current SDK alone. A test of real programs has only its first case."""
    wanted = (item for item in items if not item.get_closest_marker("full"))
    tests = _by_test(item for item in wanted if _version(item) not in sdks.OTHERS)
    return {
        item
        for name, cases in tests.items()
        for item in (cases[:1] if name.startswith("tests/sdk/") else cases)
    }


def spread(items):
    """Each test runs on every one of its versions and with every case, but not on every pair."""
    kept = set()
    for test in _by_test(items).values():
        cases_run, versions_run = set(), set()
        for count_as_new in (all, any):
            for item in test:
                if count_as_new([_case(item) not in cases_run, _version(item) not in versions_run]):
                    kept.add(item)
                    cases_run.add(_case(item))
                    versions_run.add(_version(item))
    return kept
