arguments: !!python/object:argparse.Namespace
  rate: 0.5
names:
- !!python/str "caf\xE9"
- "caf\xE9"
- !!python/unicode 'a'
- 1180591620717411303424
ordered: !!python/object/apply:collections.OrderedDict
- - - b
    - 1
  - - a
    - 2
scalars:
- !!python/object/apply:numpy.core.multiarray.scalar
  - !!python/object/apply:numpy.dtype
    args:
    - f8
    - 0
    - 1
    state: !!python/tuple
    - 3
    - <
    - null
    - null
    - null
    - -1
    - -1
    - 0
  - !!binary |
    mpmZmZmZub8=
- !!python/object/apply:numpy.core.multiarray.scalar
  - !!python/object/apply:numpy.dtype
    args:
    - i8
    - 0
    - 1
    state: !!python/tuple
    - 3
    - <
    - null
    - null
    - null
    - -1
    - -1
    - 0
  - "\x03\0\0\0\0\0\0\0"
- !!python/object/apply:numpy.core.multiarray.scalar
  - !!python/object/apply:numpy.dtype
    args:
    - f4
    - 0
    - 1
    state: !!python/tuple
    - 3
    - <
    - null
    - null
    - null
    - -1
    - -1
    - 0
  - "\0\0\0?"
shape: !!python/tuple
- 3
- 4
