# Usage: cmake -DLIBRARIES=node_modules -DOUTPUT=shell.html -P bundle.cmake
# Joins the page's styles, scripts and licences into the start of every HTML report.
cmake_minimum_required(VERSION 3.18)

# Each comes after those that it needs.
set(packages d3-array d3-color d3-dispatch d3-ease d3-format d3-hierarchy d3-interpolate d3-time
    d3-time-format d3-scale d3-selection d3-timer d3-transition d3-flame-graph)

function(add_licence package)
  file(READ ${LIBRARIES}/${package}/LICENSE text)
  string(REPLACE "&" "&amp;" text "${text}")
  string(REPLACE "<" "&lt;" text "${text}")
  set(LICENCES "${LICENCES}${package}\n\n${text}\n\n" PARENT_SCOPE)
endfunction()

function(hex_to_base64 hex result)
  set(alphabet ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
  foreach(at RANGE 0 63 3)
    string(SUBSTRING "${hex}00" ${at} 3 digits)
    foreach(shift 6 0)
      math(EXPR index "(0x${digits} >> ${shift}) & 63")
      string(SUBSTRING ${alphabet} ${index} 1 letter)
      string(APPEND letters ${letter})
    endforeach()
  endforeach()
  # The 256 bits of a hash fill 43 letters.
  string(SUBSTRING ${letters} 0 43 letters)
  set(${result} "${letters}=" PARENT_SCOPE)
endfunction()

set(SCRIPT "\"use strict\";\n")
set(LICENCES "")
if(EXISTS ${LIBRARIES})
  foreach(package ${packages})
    string(REPLACE d3-flame-graph d3-flamegraph.umd name ${package})
    file(READ ${LIBRARIES}/${package}/dist/${name}.min.js text)
    string(APPEND SCRIPT "${text}\n")
    add_licence(${package})
  endforeach()
  add_licence(internmap) # a part of d3-array
endif()
file(GLOB scripts ${CMAKE_CURRENT_LIST_DIR}/*.js)
foreach(script ${scripts})
  file(READ ${script} text)
  string(APPEND SCRIPT "${text}\n")
endforeach()
string(TOLOWER "${SCRIPT}" lower)
if(lower MATCHES "</script|<!--")
  message(FATAL_ERROR "a script has ${CMAKE_MATCH_0} in it, and so cannot stand in a page")
endif()

string(SHA256 hash "${SCRIPT}")
hex_to_base64(${hash} SCRIPT_HASH)
file(READ ${CMAKE_CURRENT_LIST_DIR}/style.css STYLE)
file(READ ${CMAKE_CURRENT_LIST_DIR}/shell.html.in shell)
string(CONFIGURE "${shell}" shell @ONLY)
file(WRITE ${OUTPUT} "${shell}")
