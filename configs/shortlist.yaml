# Every setting, with an example. Copy the parts that you need to shortlist.yaml in the home folder
# ($SHORTLIST_HOME, or ./shortlist-data); everything works without the file. A running service picks
# changes up by itself, and keeps its old config if the new one is bad.
#
# Plain numbers below are the defaults, unless a comment gives another. Restrictions and business
# rules are all off by default.

# A request that has taken this long skips the stages that remain, and says so in its reply.
time_budget_ms: 100

# --- What events mean ---------------------------------------------------------------------------
# Built in: view and click (weight 1), watch and rating (2), like and add_to_cart (3), purchase (5),
# and the negative dislike and return. `impression` means shown. Any other type has weight 0.5.
events:
  like: {weight: 4}         # Changes a built-in type.
  add_to_wishlist:
    weight: 2               # Interest, against 1 for a view.
    stage: cart             # How far towards buying it goes: browse (the default), cart or purchase.
  review:
    weight: 2
    value: rating           # What its `value` means: amount, rating or seconds.
  not_interested:
    negative: true          # Speaks against the item, which the user is then not shown.

# --- Hard limits on every surface (docs/rules.md) -----------------------------------------------
# An item that passes `when` (any item, if left out) is listed only if it passes `require`.
# If the user's age or the request's region is unknown, the restricted items are left out.
restrictions:
  - when: {min_age: {$exists: true}}
    require: {min_age: {$lte: {$user: age}}}
  - require: {banned_in: {$ne: {$context: region}}}

# --- Surfaces (docs/controls.md) ----------------------------------------------------------------
# Built in: home, reorder, similar, cart and email.
surfaces:
  home:
    # From 0 (off) to just under 1. The default only settles near ties.
    diversity: 0.2
    # Leads the list while there is no model, and whenever the service falls back to popular items.
    hand_picked:
      item_ids: [tea-1, tool-4]
    # Above 1 lifts and below 1 buries. 5 or more puts every match first.
    boosts:
      - when: {on_sale: true}
        factor: 1.3
    # A position for one item, or for the best that passes a filter.
    pins:
      - {position: 1, item_id: gift-card}
      - {position: 4, when: {sponsored: true}}
    # A position for the best item that arrived in the last `days`.
    new_items: {position: 6, days: 14}
    # For each page. A cap gives way rather than leave a list short.
    caps:
      - {attribute: brand, most: 2}
    # Rests an item that this user was shown so many times in so many days, and ignored.
    fatigue:
      - {impressions: 3, days: 7}

  similar:
    # Added to each request's own filter (docs/filters.md).
    filter: {category: {$seed: category}}

  email:
    # Which of the user's items are left out.
    seen:
      events: [purchase]    # By default, all but impression. [] allows repeats.
      days: 180             # By default, for ever.
      low_rating: 3         # A rating below this counts as a dislike. Off by default.
    # Holds bestsellers back: above 0, below 1.
    popularity_penalty: {strength: 0.3}

  # A surface of your own starts from a built-in one, as configured above.
  trending_bargains:
    from: home
    sources: [trending, category_trending]  # Those that may propose items. By default, all.
    ranker: fusion                          # trees (the default), or fusion for the sources' order.
    filter: {price: {$lte: 15}}
    pins: []

# --- Training -----------------------------------------------------------------------------------
training:
  every_hours: 24           # `serve` retrains this often. By default it never does.
  # sources: [trending, ials, ease]  # By default, those that earn their serving time.
  factors: 64               # The length of an iALS vector, a multiple of 8.
  seed: 0                   # One seed and one log give one model.
  keep_models: 5            # Older versions are deleted.
  coverage_floor: 0.5       # A model must show this many times the items that popularity does.

# --- The feature store (docs/operations.md) -----------------------------------------------------
store:
  # namespace: production   # Starts every Redis key. By default each home folder draws its own.
  timeout_ms: 250           # How long a request waits for Redis.
  dedupe_hours: 2           # How long an `event_id` counts once in live state.
  anonymous_days: 30        # How long an anonymous visitor's history outlives their last event.
  archive_seconds: 30       # How often new events move into the log.
