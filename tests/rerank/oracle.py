"""The filter language in plain Python, with random catalogues and filters to try it on."""

import operator
from datetime import UTC, datetime

NOW = 1_790_000_000
HOUR = 3600
RANGES = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


VALUES = {
    "brand": ["Acme", "acme", "Bolt", "Čaj", "5"],
    "price": [0, 5, 5.5, 20, -1],
    "tags": ["red", "wool", "gift", "sale"],
    "on_sale": [True, False],
    "added": [iso(NOW - hours * HOUR) for hours in (1, 30, 100)],
}


def random_attributes(rng, present=0.8):
    """Values for an item, a user or a context."""
    found = {name: rng.choice(values) for name, values in VALUES.items()}
    found["tags"] = rng.sample(VALUES["tags"], rng.randrange(4))
    return {name: value for name, value in found.items() if rng.random() < present}


def random_filter(rng, depth=2):
    if depth and rng.random() < 0.5:
        join = rng.choice(["$and", "$or", "$or", "$not"])
        parts = [random_filter(rng, depth - 1) for _ in range(rng.randint(1, 3))]
        return {join: parts[0] if join == "$not" else parts}
    name = rng.choice(list(VALUES))

    def value():
        if rng.random() < 0.7:
            return rng.choice(VALUES[name])
        if name == "added" and rng.random() < 0.5:
            return {"$now": rng.choice(["-48h", "-1h", "+1d"])}
        return {rng.choice(["$user", "$seed", "$context"]): name}

    operators = ["$eq", "$ne", "$ne", "$in", "$nin", "$exists", None]
    chosen = rng.choice(operators + (list(RANGES) * 2 if name in ("price", "added") else []))
    if chosen == "$exists":
        return {name: {chosen: rng.random() < 0.5}}
    if chosen in ("$in", "$nin"):
        return {name: {chosen: [value() for _ in range(rng.randrange(4))]}}
    return {name: {chosen: value()} if chosen else value()}


def values_of(holder, name):
    value = holder.get(name)
    values = [] if value is None else value if isinstance(value, list) else [value]
    if name == "added":
        return [datetime.fromisoformat(each).timestamp() for each in values]
    return values


def passes(document, item, world, closed=False, negated=False):
    """`world` has `$user` (None if unknown), `$context`, `$seed` (a list) and `$now`."""

    def holds(name, test):
        if name == "$not":
            return not passes(test, item, world, closed, not negated)
        if name in ("$and", "$or"):
            verdicts = [passes(part, item, world, closed, negated) for part in test]
            return all(verdicts) if name == "$and" else any(verdicts)
        if not isinstance(test, dict) or next(iter(test)) in world:
            test = {"$eq": test}
        return all(compares(name, *pair) for pair in test.items())

    def compares(name, operation, operand):
        own = values_of(item, name)
        if operation == "$exists":
            return bool(own) == operand
        wanted = []
        for each in operand if isinstance(operand, list) else [operand]:
            if not isinstance(each, dict):
                wanted += values_of({name: each}, name)
                continue
            ((source, key),) = each.items()
            if source == "$now":
                wanted.append(world[source] + {"-48h": -48, "-1h": -1, "+1d": 24}[key] * HOUR)
                continue
            holders = world[source] if source == "$seed" else [world[source]]
            if None in holders or (closed and all(key not in holder for holder in holders)):
                return negated if own else operation in ("$ne", "$nin")
            wanted += [value for holder in holders for value in values_of(holder, key)]
        test = RANGES.get(operation, operator.eq)
        matches = any(test(mine, theirs) for mine in own for theirs in wanted)
        return matches != (operation in ("$ne", "$nin"))

    return all(holds(name, test) for name, test in document.items())
