# Read by CTest. Adds a test for each case of the doctest program in `program`.
execute_process(COMMAND "${program}" --list-test-cases --no-intro --no-colors OUTPUT_VARIABLE listing RESULT_VARIABLE failed)
if(failed)
  add_test("${label}: ${program} starts" "${program}" --list-test-cases)
  return()
endif()
string(REGEX MATCHALL "[^\n]+" names "${listing}")
list(FILTER names EXCLUDE REGEX "^(\\[doctest\\]|====)")
foreach(name IN LISTS names)
  string(REPLACE "," "\\," filter "${name}")
  add_test("${label}: ${name}" "${program}" "--test-case=${filter}" --no-intro --no-colors)
  set_tests_properties("${label}: ${name}" PROPERTIES LABELS ${label} SKIP_RETURN_CODE 77 TIMEOUT 120
                       FAIL_REGULAR_EXPRESSION "(test cases|assertions): +0 \\|")
  if(label STREQUAL "gpu")
    # Faults of several processes at once can hang the GPU's firmware.
    set_tests_properties("${label}: ${name}" PROPERTIES RESOURCE_LOCK gpu)
  endif()
endforeach()
