foreach(suite arguments crowded gpu kill non_blocking pinned tree)
  tensorspan_add_suite(share.${suite} ${suite}_test.c)
endforeach()

tensorspan_add_pytest(share.python --ignore test_frameworks.py)

# Apart, because the others fork, which a process with these frameworks' threads must not.
tensorspan_add_pytest(share.frameworks test_frameworks.py)
